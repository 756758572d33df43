"""What a batch has done, and which files it has written, so that it can go on after any stop.

A file is noted before it is written, and a result after its files are. So whatever belongs to no
result of this run can always be found and deleted.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from pipeline_core.apps.batch.gallery import Drawn, Picture
from pipeline_core.apps.listing import Line
from pipeline_core.files import write_bytes
from pipeline_core.store.cache import key_of

JOURNAL = ".planemark-journal"
DOUBT_ORDER = ["error", "uncertain", "absent", "aligned"]
# An input's key changes with its content and with the run's settings.
TABLES = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS inputs (key PRIMARY KEY, position, shots);
    CREATE TABLE IF NOT EXISTS results (key, number, doubt, record, PRIMARY KEY (key, number));
    CREATE TABLE IF NOT EXISTS written (key, number, name PRIMARY KEY, stem, size);
    CREATE INDEX IF NOT EXISTS stems ON written (stem);
"""
NOT_WANTED = "doubt = 0 OR key NOT IN (SELECT key FROM inputs)"
OF_NO_RESULT = """FROM written WHERE NOT EXISTS
    (SELECT 1 FROM results WHERE results.key = written.key AND results.number = written.number)"""


class Record(NamedTuple):
    title: str
    lines: list[Line]
    longest_side: int
    # Links: to its overlay, and to each line's pictures by their names.
    overlay: str | None
    links: list[dict[str, str]]


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder, self._database = folder, sqlite3.connect(folder / JOURNAL)
        self._database.executescript(TABLES)
        self._keys: dict[Path, str] = {}
        self._numbers: dict[str, int] = {}

    def close(self) -> None:
        self._database.close()

    def begin(self, files: Sequence[Path], settings: str) -> None:
        """Keep what still holds of earlier runs, and delete the rest. Errors are tried again."""
        self._keys = {path: _key(path, settings) for path in files}
        with self._database as database:
            database.execute("UPDATE inputs SET position = NULL")
            database.executemany(
                "INSERT INTO inputs VALUES (?1, ?2, NULL) ON CONFLICT DO UPDATE SET position = ?2",
                zip(self._keys.values(), count()),
            )
            database.execute("DELETE FROM inputs WHERE position IS NULL")
            database.execute(f"DELETE FROM results WHERE {NOT_WANTED}")
            for *shot, name, size in database.execute(
                "SELECT key, number, name, size FROM written"
            ):
                if not (path := self._path(name)).is_file() or path.stat().st_size != size:
                    database.execute("DELETE FROM results WHERE key = ? AND number = ?", shot)
        with self._database as database:
            for (name,) in database.execute(f"SELECT name {OF_NO_RESULT}"):
                (path := self._path(name)).unlink(missing_ok=True)
                with suppress(OSError):
                    path.parent.rmdir()
            database.execute(f"DELETE {OF_NO_RESULT}")

    def unfinished(self) -> list[Path]:
        query = """SELECT key FROM inputs
            WHERE shots = (SELECT count(*) FROM results WHERE results.key = inputs.key)"""
        finished = {key for (key,) in self._database.execute(query)}
        return [path for path, key in self._keys.items() if key not in finished]

    def expect(self, path: Path, shots: int) -> None:
        """It is saved with the next result."""
        self._database.execute(
            "UPDATE inputs SET shots = ? WHERE key = ?", (shots, self._keys[path])
        )

    def has(self, path: Path, number: int) -> bool:
        query = "SELECT 1 FROM results WHERE key = ? AND number = ?"
        return bool(self._database.execute(query, (self._keys[path], number)).fetchone())

    def add(self, path: Path, number: int, title: str, lines: list[Line], drawn: Drawn) -> None:
        shot, frame = (self._keys[path], number), lines[0].get("frame")
        stem = self._unused(path.stem[:40] + ("" if frame is None else f"-{frame:06}"))
        overlay, links = drawn.overlay and self._write(shot, stem, drawn.overlay), []
        for line, pictures in zip(lines, drawn.pictures, strict=False):
            own = self._unused(f"{stem}.{line['target'][:40]}")
            links.append({name: self._write(shot, own, one) for name, one in pictures.items()})
        record = Record(title, lines, drawn.longest_side, overlay, links or [{}] * len(lines))
        doubt = min(DOUBT_ORDER.index(line["verdict"]) for line in lines)
        with self._database as database:
            row = *shot, doubt, json.dumps(record)
            database.execute("INSERT INTO results VALUES (?, ?, ?, ?)", row)

    def records(self, by_doubt: bool = False) -> Iterator[Record]:
        order = "doubt, " * by_doubt + "position, number"
        query = f"SELECT record FROM results JOIN inputs USING (key) ORDER BY {order}"
        return (Record(*json.loads(record)) for (record,) in self._database.execute(query))

    def note(self, name: str) -> Path:
        """For a file that belongs to no one result, and so goes when the next run begins."""
        with self._database as database:
            database.execute("INSERT INTO written (name) VALUES (?)", [os.fsencode(name)])
        return self._folder / name

    def _write(self, shot: tuple[str, int], stem: str, picture: Picture) -> str:
        name = os.fsencode(f"{picture.folder}/{stem}{picture.ending}")
        with self._database as database:
            row = *shot, name, os.fsencode(stem.casefold()), len(picture.content)
            database.execute("INSERT INTO written VALUES (?, ?, ?, ?, ?)", row)
        write_bytes(self._path(name), picture.content)
        return quote(name)

    def _unused(self, stem: str) -> str:
        """Photos in different folders may share a name, and so do copies of a target."""

        def is_used(number: int) -> bool:
            name = os.fsencode(numbered(number).casefold())
            return any(self._database.execute("SELECT 1 FROM written WHERE stem = ?", [name]))

        def numbered(number: int) -> str:
            return f"{stem}-{number}" if number > 1 else stem

        # From the last that was given, or 10,000 photos named front.jpg would each try all before.
        number = next(n for n in count(self._numbers.get(stem, 1)) if not is_used(n))
        if number > 1:
            self._numbers[stem] = number
        return numbered(number)

    def _path(self, name: bytes) -> Path:
        return self._folder / os.fsdecode(name)


def _key(path: Path, settings: str) -> str:
    with suppress(OSError):
        status = path.stat()
        return key_of(settings, str(path), str(path.absolute()), status.st_size, status.st_mtime_ns)
    return key_of(str(path))
