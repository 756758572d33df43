"""The command that aligns two images with no target."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from planemark.photo_commands import Json, Threads


def match(
    a: Annotated[Path | None, Argument(help="The image to warp.")] = None,
    b: Annotated[Path | None, Argument(help="The image that it is laid on.")] = None,
    pairs: Annotated[Path | None, Option(metavar="pairs.csv", help="Score these pairs.")] = None,
    model: Annotated[Path | None, Option(metavar="DIR", help="Such as models/pairs.")] = None,
    as_json: Json = False,
    out: Annotated[Path | None, Option(help="Write the warp and its pictures here.")] = None,
    threads: Threads = None,
) -> None:
    """Align two images that need not show the same object."""
    from planemark.matching import open_matcher

    if pairs and not (a or out):
        from pipeline_core.evaluate.pair_list import read_pairs
        from pipeline_core.evaluate.pairs import score_pairs

        listed = read_pairs(pairs)
        print(
            json.dumps(
                score_pairs(open_matcher(model, threads), listed), indent=None if as_json else 2
            )
        )
        return
    if pairs or not (a and b):
        raise BadParameter("Give two images, or --pairs without images and --out.")
    from pipeline_core.media.images import read_rgb

    images = read_rgb(a), read_rgb(b)
    found = open_matcher(model, threads).match(*images)
    if out:
        found.save(out)
    if as_json:
        print(json.dumps({"a": str(a), "b": str(b)} | found.to_json()))
    else:
        print(f"From pixels of B to pixels of A (--json or --out has the {found.finest}):")
        name = next((n for n in ("homography", "affine") if n in found.warps), found.finest)
        print(f"{name}: {found.to_json()[name]}")
