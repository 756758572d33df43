"""A model's folder names its format and its contents, so that damage is found before use."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline_core.errors import FormatError
from pipeline_core.files import fingerprint, read_json, require_format, write_json

MANIFEST = "manifest.json"


def write_manifest(folder: Path, format: int, content: Mapping[str, Any]) -> None:
    """Last, when every other file is there."""
    contents = {
        path.name: fingerprint(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST
    }
    write_json(folder / MANIFEST, {"format": format, **content, "contents": contents})


@contextmanager
def reading_manifest(
    folder: Path, format: int, own_keys: Collection[str], unread: Collection[str] = ()
) -> Iterator[dict[str, Any]]:
    """A key that the block misses counts as damage. Only this kind of model has any of `own_keys`.

    What is `unread` is not checked.
    """
    if not (folder / MANIFEST).is_file():
        raise FormatError(
            f"{folder} is not a model: it has no {MANIFEST}. Train one with `planemark run`."
        )
    manifest = read_json(folder / MANIFEST)
    try:
        require_format(folder, manifest["format"], format)
        for name, expected in dict(manifest["contents"]).items():
            if name in unread:
                continue
            if not (folder / name).exists() or fingerprint(folder / name) != expected:
                raise _damaged(folder / name)
        if manifest.keys().isdisjoint(own_keys):
            raise FormatError(
                f"{folder} is another kind of model. `match` takes one such as models/pairs, "
                "and the other commands one such as models/bundle."
            )
        yield manifest
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(folder / MANIFEST) from error


def _damaged(path: Path) -> FormatError:
    return FormatError(
        f"{path} is missing or damaged. Copy the model again, or run `dvc checkout --force`."
    )
