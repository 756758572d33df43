"""Outputs that appear whole or not at all, and the version check of stored formats."""

import ctypes
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline_core.errors import FormatError, ProjectError

RESULTS_MARK, RESULTS_LOCK = ".planemark-results", ".planemark-lock"


@contextmanager
def whole_file(path: Path, writer: str = "") -> Iterator[Path]:
    """Yield a path to write, which replaces `path` if the block ends without an error.

    Writers that may meet at one path each give a name of their own.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{writer}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, which replaces `path` if the block ends without an error."""
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.exists():
            _exchange(partial, path)
        else:
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _exchange(first: Path, second: Path) -> None:
    """Swap two folders in one step, so that neither a reader nor a kill finds one missing."""
    here, exchange = (-2, 2) if sys.platform == "darwin" else (-100, 2)
    name = "renameatx_np" if sys.platform == "darwin" else "renameat2"
    rename = getattr(ctypes.CDLL(None), name, None) if os.name == "posix" else None
    if rename is None or rename(here, bytes(first), here, bytes(second), exchange) != 0:
        # Network file systems cannot, and get the narrowest gap instead.
        aside = first.with_suffix(".previous")
        shutil.rmtree(aside, ignore_errors=True)
        second.rename(aside)
        first.rename(second)
        aside.rename(first)


@contextmanager
def claimed_folder(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """For writing `names` in a user's folder, unless they are there and are not ours, or another
    command is writing there. If the block fails before it has written any, no trace is left."""
    from filelock import FileLock, Timeout

    mark, wanted, is_new = folder / RESULTS_MARK, set(names), not folder.exists()
    try:
        # The workers of a command that was just killed hold it for a moment longer.
        held = FileLock(folder / RESULTS_LOCK, timeout=1).acquire()
    except Timeout as error:
        raise ProjectError(
            f"Another command is writing to {folder}. Wait for it, or give another --out folder."
        ) from error
    ours = set(mark.read_text("utf-8").splitlines()) if mark.exists() else set()
    try:
        with held:
            for name in sorted(wanted - ours):
                if (folder / name).exists():
                    raise ProjectError(
                        f"{folder / name} is not Planemark's. Give another --out folder."
                    )
            write_bytes(mark, "\n".join(sorted(ours | wanted)).encode())
            try:
                yield
            finally:
                if not ours and not any((folder / name).exists() for name in wanted):
                    mark.unlink()
    finally:
        if not mark.exists():
            (folder / RESULTS_LOCK).unlink(missing_ok=True)
            if is_new:
                folder.rmdir()


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, in a fixed order, except hidden ones and Python's caches."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [n for n in folders if not n.startswith(".") and n != "__pycache__"]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def files_named(folder: Path, name: str) -> list[Path]:
    return [path for path in files_under(folder) if path.name.lower() == name]


def fingerprint(path: Path) -> str:
    """A hash of a file's bytes, or of a folder's names and bytes."""
    digest = hashlib.sha256()
    for file in files_under(path) if path.is_dir() else [path]:
        with file.open("rb") as stream:
            digest.update(os.fsencode(file.relative_to(path).as_posix()))
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]


def write_bytes(path: Path, content: bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    with whole_file(path) as partial:
        partial.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 as Windows saves it. Other encodings cannot be told apart. - is stdin."""
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not in UTF-8. Save it again with that encoding.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise FormatError(f"{path} is not valid JSON: {error}. Mend or restore it.") from error


def require_format(path: Path, stored: int, supported: int) -> None:
    if stored > supported:
        raise FormatError(
            f"{path} has format {stored}, and this release reads up to {supported}. "
            "Upgrade Planemark."
        )
