"""The --out folder: rectified pictures, overlays, a CSV, a survey and a page."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from pipeline_core.apps.listing import COLUMNS, PhotoResult, caption, csv_file, result_row
from pipeline_core.apps.survey import survey
from pipeline_core.apps.survey.markings import Sighting
from pipeline_core.apps.survey.places import Trip
from pipeline_core.apps.survey.sketch import sketch
from pipeline_core.apps.survey.survey import Survey, write_survey
from pipeline_core.engine.alignment import Alignment
from pipeline_core.files import claimed_folder, write_bytes
from pipeline_core.geometry.plane import Array, extent
from pipeline_core.media.drawing import BLUE, GREEN, ORANGE, with_outlines
from pipeline_core.media.images import encode, scaled_wh
from pipeline_core.media.pyramid import Pyramid

RECTIFIED, OVERLAYS, REGIONS, MISSING = PICTURE_FOLDERS = (
    "rectified",
    "overlays",
    "regions",
    "missing",
)
TABLE, PAGE = "results.csv", "index.html"
DOUBT_ORDER = ["error", "uncertain", "absent", "aligned"]
MISSING_LINK = "missing paint"
OVERLAY_SIDE = 1280
NEARLY_FULL_SIZE = 0.7
UNSAFE_IN_NAME = re.compile(r"[^\w -]")


class RectifiedSize(NamedTuple):
    scale: float | None = None
    dpi: float | None = None

    def of(self, found: Alignment) -> tuple[int, int]:
        """Unless it was chosen, the reference's own, or the photo's if that has much less."""
        target = found.pose.target
        if self.scale or self.dpi:
            return target.size_at(self.scale or 1, self.dpi)
        share = max(extent(found.corners), np.sqrt(np.prod(target.wh))) / np.sqrt(
            np.prod(target.full_wh)
        )
        return scaled_wh(target.full_wh, 1 if share > NEARLY_FULL_SIZE else share)


class _Card(NamedTuple):
    doubt: int
    photo: str
    overlay: str | None
    # Each has a verdict, a caption and the links to its pictures.
    entries: list[tuple[str, str, dict[str, str]]]


class Gallery:
    def __init__(self, folder: Path, table: Any, trip: Trip, size: RectifiedSize) -> None:
        self._folder, self._table, self._size = folder, table, size
        self._names: set[str] = set()
        self.cards: list[_Card] = []
        self.survey = Survey(trip)

    def add(self, result: PhotoResult, photo: Pyramid | None) -> None:
        self._table.writerows(map(result_row, result.lines))
        if (result.frame is not None or result.window) and not result.alignments:
            return  # Most frames of a drive show nothing, and so does most of an orthophoto.
        stem = result.path.stem[:40] + ("" if result.frame is None else f"-{result.frame:06}")
        stem, overlay = self._unused(stem), None
        if photo:
            picture = encode(with_alignments(photo, result.alignments, OVERLAY_SIDE), "JPEG")
            overlay = self._write(f"{OVERLAYS}/{stem}.jpg", picture)
        links = [self._pictures(found, stem) for found in result.alignments]
        if photo and overlay:
            self.survey.add(
                [
                    Sighting(result.path, line, max(photo.wh), link[MISSING_LINK], overlay)
                    for line, link in zip(result.lines, links, strict=False)
                    if MISSING_LINK in link
                ]
            )
        entries = [
            (line["verdict"], caption(line), link)
            for line, link in zip(result.lines, links or [{}], strict=True)
        ]
        doubt = min(DOUBT_ORDER.index(verdict) for verdict, _, _ in entries)
        self.cards.append(_Card(doubt, result.title, overlay, entries))

    def _pictures(self, found: Alignment, stem: str) -> dict[str, str]:
        """Returns their links by name. A marking has its missing paint drawn even if uncertain."""
        stem, links = self._unused(f"{stem}.{found.target[:40]}"), {}
        if missing := found.missing_paint():
            links[MISSING_LINK] = self._write(f"{MISSING}/{stem}.png", encode(np.array(missing)))
        if found.verdict != "aligned":
            return links
        pixels = found.front_view(self._size.of(found), is_deep=True)
        format, suffix = ("TIFF", "tif") if pixels.dtype == np.float32 else ("PNG", "png")
        links["rectified"] = self._write(f"{RECTIFIED}/{stem}.{suffix}", encode(pixels, format))
        for region in found.regions:
            name = self._unused(f"{stem}/{UNSAFE_IN_NAME.sub('_', region)}")
            links[region] = self._write(
                f"{REGIONS}/{name}.png", encode(np.array(found.crop(region)))
            )
        return links

    def _unused(self, stem: str) -> str:
        """Photos in different folders may share a name, and so do copies of a target."""
        name, number = stem, 1
        while name.casefold() in self._names:
            number += 1
            name = f"{stem}-{number}"
        self._names.add(name.casefold())
        return name

    def _write(self, name: str, content: bytes) -> str:
        write_bytes(self._folder / name, content)
        return quote(os.fsencode(name))


@contextmanager
def gallery(folder: Path, trip: Trip, size: RectifiedSize) -> Iterator[Gallery]:
    from pipeline_core.media.pages import write_page

    names = [*PICTURE_FOLDERS, TABLE, PAGE, survey.TABLE, survey.MAP]
    with claimed_folder(folder, names), csv_file(folder / TABLE) as table:
        table.writerow(COLUMNS)
        yield (pictures := Gallery(folder, table, trip, size))
    markings = pictures.survey.rows()
    if markings or (folder / survey.TABLE).exists():
        write_survey(markings, folder)
    cards = sorted(pictures.cards, key=lambda card: card.doubt)
    content = {"cards": cards, "markings": markings, "sketch": sketch(markings, trip.track)}
    write_page(folder / PAGE, "apps/batch/gallery.html", **content)


def with_alignments(photo: Pyramid, alignments: Sequence[Alignment], longest_side: int) -> Array:
    outlines = []
    for found in alignments:
        colour = ORANGE if found.reason else GREEN
        outlines += [(found.corners, colour), *((xy, BLUE) for xy in found.regions.values())]
        outlines += [
            (xy[None], BLUE) for xy in (() if found.keypoints is None else found.keypoints)
        ]
    names = [(found.corners, found.target) for found in alignments]
    return with_outlines(photo, outlines, longest_side, names)
