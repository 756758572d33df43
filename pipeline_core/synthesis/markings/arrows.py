"""Made-up road arrows: a stem with up to three branches, in the styles of many countries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array

SHEET_PX = 520
# The sheet is 1300 units wide, and the stem's foot stands here.
FOOT_XY = np.array([650.0, 1050.0])
PX_PER_UNIT = 0.4
# Each way that a branch may point, in right angles, and how common it is.
WAYS, ODDS = (0, -1, 1, -2, 2), (0.38, 0.28, 0.28, 0.04, 0.02)
SIZES = ("rise", "bend", "head_length", "head_width")


@dataclass(frozen=True)
class Branch:
    way: int
    # Where the head points, in right angles, and the share of that turn which the stroke makes.
    heading: float
    followed: float
    is_curved: bool
    rise: float
    bend: float
    head_length: float
    # In stems, as is the gap that a stencil leaves behind the head.
    head_width: float
    gap: float
    barb: float
    skew: float
    taper: float


@dataclass(frozen=True)
class Arrow:
    stem: float
    branches: Sequence[Branch]
    has_open_heads: bool

    @property
    def name(self) -> str:
        kind = "arrow" if self.branches[0].head_length else "stroke"
        return f"{kind} {sorted(branch.way for branch in self.branches)}"

    def drawn(self) -> Array:
        sheet = np.zeros((SHEET_PX, SHEET_PX), np.uint8)
        for branch in self.branches:
            path_xy = _path(branch)
            _stroke(sheet, path_xy, self.stem / 2 * np.linspace(1, branch.taper, len(path_xy)))
            if branch.head_length:
                self._head(sheet, branch, path_xy[-1])
        return sheet

    @property
    def is_legible(self) -> bool:
        """Whether its heads stand clear of each other and of the strokes."""
        bare = [replace(branch, head_length=0) for branch in self.branches]
        apart = cv2.countNonZero(replace(self, branches=bare).drawn())
        heads = 0
        for branch in self.branches:
            sheet = np.zeros((SHEET_PX, SHEET_PX), np.uint8)
            self._head(sheet, branch, _path(branch)[-1])
            heads += cv2.countNonZero(sheet)
        return self.has_open_heads or cv2.countNonZero(self.drawn()) > apart + 0.96 * heads

    def _head(self, sheet: Array, branch: Branch, neck_xy: Array) -> None:
        along = _direction(branch.heading)
        across = along[::-1] * (-1, 1) * branch.head_width * self.stem / 2
        neck_xy = neck_xy + branch.gap * self.stem * along
        back = branch.barb * branch.head_length * along
        tip_xy = neck_xy + branch.head_length * along + branch.skew * across
        left_xy, right_xy = neck_xy + across - back, neck_xy - across - back
        if self.has_open_heads:
            for start_xy in (left_xy, right_xy, neck_xy):
                _stroke(sheet, np.array([start_xy, tip_xy]), np.full(2, self.stem / 2))
        else:
            overlap = 0.3 * self.stem * along * (branch.gap == 0)
            _fill(sheet, [left_xy, tip_xy, right_xy, neck_xy])
            _fill(sheet, [neck_xy + 0.2 * across, neck_xy - overlap, neck_xy - 0.2 * across])


def random_arrow(rng: np.random.Generator) -> Arrow:
    ways = rng.choice(WAYS, rng.choice([1, 1, 1, 1, 2, 2, 2, 3]), False, ODDS)
    if {-2, 2} & set(ways):
        ways = ways[:1]
    has_open_heads = bool(rng.random() < 0.06)
    while True:
        branches = [_branch(rng, int(way), len(ways) == 1) for way in ways]
        arrow = Arrow(rng.uniform(20, 45 if has_open_heads else 85), branches, has_open_heads)
        if arrow.is_legible:
            return arrow


def as_another_paints(rng: np.random.Generator, arrow: Arrow) -> Arrow:
    looseness = rng.uniform(0.03, 0.2)

    def varied(branch: Branch) -> Branch:
        sizes = {key: getattr(branch, key) * np.exp(rng.normal(0, looseness)) for key in SIZES}
        return replace(
            branch,
            heading=branch.heading * np.exp(rng.normal(0, 0.6 * looseness)),
            barb=branch.barb + rng.normal(0, 0.4 * looseness),
            taper=branch.taper * np.exp(rng.normal(0, looseness)),
            gap=rng.uniform(0.2, 0.6) if rng.random() < 0.06 else branch.gap,
            **sizes,
        )

    stem = arrow.stem * np.exp(rng.normal(0, looseness))
    return replace(arrow, stem=stem, branches=[varied(branch) for branch in arrow.branches])


def sibling_of(rng: np.random.Generator, arrow: Arrow) -> Arrow:
    """Another marking that shares most of its paint."""
    branches, pick = list(arrow.branches), rng.random()
    spare = [way for way in WAYS[:3] if all(way != branch.way for branch in branches)]
    if pick < 0.35 and spare:
        branches.append(_branch(rng, int(rng.choice(spare)), False))
        if not replace(arrow, branches=branches).is_legible and rng.random() < 0.9:
            return sibling_of(rng, arrow)
    elif pick < 0.8 and len(branches) > 1:
        branches.pop(rng.integers(len(branches)))
    elif pick < 0.5 and spare:
        branches[0] = _branch(rng, int(rng.choice(spare)), len(branches) == 1)
    else:  # No heads: a lane's dash, a hook, a 7 or a J.
        branches = [_headless(rng, branch) for branch in branches]
    return replace(arrow, branches=branches)


def _headless(rng: np.random.Generator, branch: Branch) -> Branch:
    more = branch.head_length * rng.uniform(0.3, 1)
    return replace(
        branch,
        head_length=0,
        rise=branch.rise + more * (branch.way == 0),
        bend=branch.bend + more,
        taper=rng.choice([1, rng.uniform(0.2, 2)]),
    )


def _branch(rng: np.random.Generator, way: int, is_alone: bool) -> Branch:
    is_turn, is_curved = way != 0, abs(way) == 2 or rng.random() < 0.6
    heading = way * (rng.uniform(0.35, 1.05) if abs(way) == 1 and rng.random() < 0.55 else 1)
    head_width = rng.uniform(2.2, 4.6) * (rng.uniform(1, 1.9) if is_turn else 1)
    rise = rng.uniform(10, 420 if is_alone else 240) if is_turn else rng.uniform(230, 520)
    return Branch(
        way,
        heading,
        followed=rng.uniform(0.75, 1) if is_curved else rng.uniform(0.3, 1),
        is_curved=is_curved,
        rise=max(rise, 250) if abs(way) == 2 else rise,
        bend=rng.uniform(110, 340) * max(1, 0.8 * abs(way)) * (1 if is_curved else 0.65),
        head_length=rng.uniform(65, 190) if is_turn else rng.uniform(90, 330),
        head_width=head_width,
        gap=rng.uniform(0.2, 0.6) * (rng.random() < 0.04),
        barb=rng.uniform(-0.08, 0.35) * (rng.random() < 0.35),
        skew=rng.normal(0, 0.2) * (is_turn and rng.random() < 0.5),
        taper=rng.uniform(0.6, 2.2) if is_turn and rng.random() < 0.5 else 1,
    )


def _direction(right_angles: float) -> Array:
    return np.array([np.sin(right_angles * np.pi / 2), -np.cos(right_angles * np.pi / 2)])


def _path(branch: Branch) -> Array:
    shares = np.linspace(0.05, 1, 10) if branch.is_curved else np.ones(1)
    steps = [
        branch.bend / len(shares) * _direction(branch.heading * branch.followed * share)
        for share in (shares if branch.way else [])
    ]
    return np.cumsum([FOOT_XY, (0, -branch.rise), *steps], axis=0)


def _stroke(sheet: Array, path_xy: Array, half_widths: Array) -> None:
    steps = np.diff(path_xy, axis=0)
    normals = steps[:, ::-1] * (1, -1) / np.linalg.norm(steps, axis=1, keepdims=True)
    for index, normal in enumerate(normals):
        (start_xy, end_xy), (near, far) = path_xy[index : index + 2], half_widths[index : index + 2]
        start, end = near * normal, far * normal
        _fill(sheet, [start_xy + start, end_xy + end, end_xy - end, start_xy - start])
        if index:
            joint = near * normals[index - 1]
            _fill(sheet, [start_xy + start, start_xy + joint, start_xy - joint, start_xy - start])


def _fill(sheet: Array, polygon_xy: Sequence[Array]) -> None:
    points = (16 * PX_PER_UNIT * np.array(polygon_xy)).astype(np.int32)
    cv2.fillPoly(sheet, [points], 255, cv2.LINE_8, 4)
