"""A trained model as one self-contained folder: networks, references, thresholds, manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pipeline_core.errors import FormatError
from pipeline_core.files import fingerprint, read_json, require_format, write_json
from pipeline_core.targets.target import Target, load_targets, save_targets

FORMAT = 1
MANIFEST = "manifest.json"
TARGETS = "targets"
LOCATOR = "homonav.onnx"
KEYPOINTS = "keypoints.onnx"
WEIGHTS = "weights"


@dataclass(frozen=True)
class Thresholds:
    """What the verifier asks of a fit. Shares are of the reference's patches that are in frame."""

    least_agreement: float = 0.35
    least_patches: int = 12
    least_share_of_whole: float = 0.25  # Of all patches, in frame or not.
    least_spread: float = 0.55
    least_colour_match: float = 0.2
    most_relative_error: float = 0.03
    least_agreement_to_report: float = 0.15


@dataclass(frozen=True)
class InputSides:
    """The image sizes at which the networks run."""

    search: Sequence[int]
    focus: int
    keypoints: int


@dataclass(frozen=True)
class Bundle:
    folder: Path
    targets: list[Target]
    sides: InputSides
    thresholds: Thresholds
    made_from: Mapping[str, Any]


def write_bundle(bundle: Bundle) -> None:
    """Complete a folder that holds the exported networks already."""
    save_targets(bundle.targets, bundle.folder / TARGETS)
    manifest = {
        "format": FORMAT,
        "sides": asdict(bundle.sides),
        "thresholds": asdict(bundle.thresholds),
        "made_from": bundle.made_from,
        "contents": {path.name: fingerprint(path) for path in sorted(bundle.folder.iterdir())},
    }
    write_json(bundle.folder / MANIFEST, manifest)


def read_bundle(folder: Path) -> Bundle:
    if not (folder / MANIFEST).is_file():
        raise FormatError(
            f"{folder} is not a model: it has no {MANIFEST}. Train one with `planemark run`."
        )
    manifest = read_json(folder / MANIFEST)
    try:
        require_format(folder, manifest["format"], FORMAT)
        sides, thresholds = InputSides(**manifest["sides"]), Thresholds(**manifest["thresholds"])
        contents, made_from = dict(manifest["contents"]), manifest["made_from"]
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(folder / MANIFEST) from error
    for name, expected in contents.items():
        if not (folder / name).exists() or fingerprint(folder / name) != expected:
            raise _damaged(folder / name)
    return Bundle(folder, load_targets(folder / TARGETS), sides, thresholds, made_from)


def _damaged(path: Path) -> FormatError:
    return FormatError(
        f"{path} is missing or damaged. Copy the model again, or run `dvc checkout --force`."
    )
