"""The --out folder: rectified pictures, overlays, a CSV, and a page with the doubtful first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from pipeline_core.align.listing import Listing, PhotoResult, caption
from pipeline_core.drawing import GREEN, ORANGE, with_outlines
from pipeline_core.files import claim_folder, whole_file
from pipeline_core.geometry import Array
from pipeline_core.images import encode

RECTIFIED, OVERLAYS = PICTURE_FOLDERS = ("rectified", "overlays")
TABLE, PAGE = "results.csv", "index.html"
DOUBT_ORDER = ["error", "uncertain", "absent", "aligned"]
OVERLAY_SIDE = 1280


class _Card(NamedTuple):
    doubt: int
    photo: str
    overlay: str | None
    # Each has a verdict, a caption and the link to a rectified picture.
    entries: list[tuple[str, str, str | None]]


class Gallery:
    def __init__(self, folder: Path, table: Listing) -> None:
        self._folder, self._table = folder, table
        self._names: set[str] = set()
        self.cards: list[_Card] = []

    def add(self, result: PhotoResult, pixels: Array | None) -> None:
        self._table.add(result)
        stem, overlay = self._unused(result.path.stem[:60]), None
        if pixels is not None:
            colours = {"aligned": GREEN, "uncertain": ORANGE}
            outlines = [(found.corners, colours[found.verdict]) for found in result.alignments]
            picture = encode(with_outlines(pixels, outlines, OVERLAY_SIDE), "JPEG")
            overlay = self._write(f"{OVERLAYS}/{stem}.jpg", picture)
        links = [
            self._write(
                f"{RECTIFIED}/{self._unused(f'{stem}.{found.target}')}.png",
                encode(found.rectified_pixels()),
            )
            if found.verdict == "aligned"
            else None
            for found in result.alignments
        ]
        entries = [
            (line["verdict"], caption(line), link)
            for line, link in zip(result.lines, links or [None], strict=True)
        ]
        doubt = min(DOUBT_ORDER.index(verdict) for verdict, _, _ in entries)
        self.cards.append(_Card(doubt, str(result.path), overlay, entries))

    def _unused(self, stem: str) -> str:
        """Photos in different folders may share a name, and so do copies of a target."""
        name, number = stem, 1
        while name.casefold() in self._names:
            number += 1
            name = f"{stem}-{number}"
        self._names.add(name.casefold())
        return name

    def _write(self, name: str, content: bytes) -> str:
        with whole_file(self._folder / name) as partial:
            partial.write_bytes(content)
        return quote(os.fsencode(name))


@contextmanager
def gallery(folder: Path) -> Iterator[Gallery]:
    from pipeline_core.pages import write_page

    claim_folder(folder, [*PICTURE_FOLDERS, TABLE, PAGE])
    # With a byte-order mark, or Excel misreads names that are not English.
    with whole_file(folder / TABLE) as partial, partial.open("w", encoding="utf-8-sig") as stream:
        pictures = Gallery(folder, Listing(stream, "csv"))
        yield pictures
    write_page(folder / PAGE, "gallery.html", cards=sorted(pictures.cards, key=lambda c: c.doubt))
