"""Compare visits to one target: as JSON, as a sentence and as a page with a slider."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pipeline_core.apps.compare.changes import Changes, find_changes
from pipeline_core.engine.aligner import Aligner
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.reasons import why_absent
from pipeline_core.errors import ImageError, TargetError
from pipeline_core.files import claimed_folder
from pipeline_core.geometry.plane import Array, project
from pipeline_core.media.pages import embedded, write_page
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.captures import captures_of
from pipeline_core.store.project import Project
from pipeline_core.targets.target import Target

PAGE = "comparison.html"
CHANGED_RGBA, NOT_SEEN_RGBA = (255, 30, 60, 255), (70, 130, 255, 130)


@dataclass(frozen=True)
class Comparison:
    before: Path
    after: Path
    target: Target
    after_from_target: Array
    changes: Changes

    @cached_property
    def changed(self) -> list[dict[str, Any]]:
        """Largest first."""
        masks = (self.changes.labels == label for label in np.setdiff1d(self.changes.labels, 0))
        return sorted(map(self._described, masks), key=lambda region: -region["share"])

    @cached_property
    def not_seen(self) -> dict[str, Any]:
        return self._measured(self.changes.not_seen)

    def to_json(self) -> dict[str, Any]:
        return {
            "before": str(self.before),
            "after": str(self.after),
            "target": self.target.name,
            "changed": self.changed,
            "not_seen": self.not_seen,
        }

    def summary(self) -> str:
        changed = "; ".join(map(describe, self.changed)) or "nothing, where it was seen"
        not_seen = describe(self.not_seen)
        return f"{self.before} to {self.after}: changed: {changed}. Not seen: {not_seen}."

    def marks(self) -> Array:
        """RGBA, to lay over either picture."""
        picture = np.zeros((*self.changes.labels.shape, 4), np.uint8)
        picture[self.changes.not_seen] = NOT_SEEN_RGBA
        changed = (self.changes.labels > 0).astype(np.uint8)
        near, nearer = (cv2.dilate(changed, np.ones((side, side))) for side in (9, 5))
        picture[near > nearer] = CHANGED_RGBA
        return picture

    def _described(self, mask: Array) -> dict[str, Any]:
        target_xy = project(
            self.changes.target_from_view, cv2.convexHull(np.argwhere(mask.T))[:, 0]
        )
        reference_xy = project(self.target.reference_from_target, target_xy)
        return self._measured(mask) | {
            "box": np.r_[reference_xy.min(axis=0), reference_xy.max(axis=0)].round(1).tolist(),
            "polygon": project(self.after_from_target, target_xy).round(1).tolist(),
        }

    def _measured(self, mask: Array) -> dict[str, Any]:
        size_mm, view_from_target = (
            self.target.size_mm,
            np.linalg.inv(self.changes.target_from_view),
        )

        def touches(region: str) -> bool:
            polygon = (
                project(view_from_target, self.target.region_xy(region)).round().astype(np.int32)
            )
            return bool((mask & cv2.fillPoly(np.zeros(mask.shape, np.uint8), [polygon], 1)).any())

        return {
            "share": round(float(mask.mean()), 5),
            "area_mm2": size_mm and round(float(mask.mean()) * size_mm[0] * size_mm[1], 1),
            "regions": list(filter(touches, self.target.regions)),
        }


def describe(region: dict[str, Any]) -> str:
    area = f" ({region['area_mm2']:g} mm²)" if region["area_mm2"] else ""
    return f"{region['share']:.2%}{area}" + (
        f" in {', '.join(region['regions'])}" * bool(region["regions"])
    )


def history_photos(project: Project, target: str) -> list[Path]:
    captures = captures_of(project.history, target) if not Path(target).is_absolute() else []
    if len(captures) < 2:
        raise TargetError(
            f"{target} has {len(captures)} captures in {project.history}. "
            "Make two with `planemark guide`, or give two photos."
        )
    return [capture.original for capture in captures]


def compare_photos(
    aligner: Aligner, photos: Sequence[Path], name: str | None
) -> Iterator[Comparison]:
    """Each photo with the next, for each target that both show."""
    for (before, earlier), (after, later) in pairwise(
        (p, _aligned(aligner, p, name)) for p in photos
    ):
        if not earlier.keys() & later.keys():
            raise TargetError(
                f"{before} shows {', '.join(earlier)}, and {after} shows {', '.join(later)}. "
                "Give two photos of one target."
            )
        for shared in sorted(earlier.keys() & later.keys()):
            pose, changes = later[shared].pose, find_changes(earlier[shared], later[shared])
            yield Comparison(before, after, pose.target, pose.photo_from_target, changes)


def write_comparisons(comparisons: Sequence[Comparison], folder: Path) -> Path:
    sections = [
        {
            "comparison": one,
            "before": embedded(one.changes.before, "JPEG"),
            "after": embedded(one.changes.after, "JPEG"),
            "marks": embedded(one.marks(), "PNG"),
        }
        for one in comparisons
    ]
    with claimed_folder(folder, [PAGE]):
        write_page(folder / PAGE, f"apps/compare/{PAGE}", sections=sections, describe=describe)
    return folder / PAGE


def _aligned(aligner: Aligner, path: Path, name: str | None) -> dict[str, Alignment]:
    photo = Pyramid.open(path)
    found = [one for one in aligner.search(photo) if name in (None, one.target)]
    aligned = [one for one in found if one.verdict == "aligned"]
    if not aligned:
        raise ImageError(
            f"{path} cannot be compared: {found[0].reason if found else why_absent(photo)}."
        )
    if len({one.target for one in aligned}) < len(aligned):
        raise ImageError(f"{path} shows several copies of a target. Crop it to the one to compare.")
    return {one.target: one for one in aligned}
