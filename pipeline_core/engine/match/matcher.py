"""A stored pair model, run by ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2

from pipeline_core.engine.match.fitting import fit_warps
from pipeline_core.engine.match.result import Described, Match, resample, resample_descriptors
from pipeline_core.engine.match.warps import Spline, Transform, Warp, warp_from
from pipeline_core.engine.runtime import Network
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import PictureSource, read_rgb, resize
from pipeline_core.store.manifest import reading_manifest, write_manifest

FORMAT = 1
DESCRIPTORS = "descriptors.onnx"


@dataclass(frozen=True)
class PairModel:
    input_side: int
    # Each has a regressor in NAME.onnx. With none, the warps are fitted.
    transforms: Sequence[Transform]
    # Between the affine step and the spline, as the regressors were trained.
    warps_pixels: bool

    def write(self, folder: Path) -> None:
        write_manifest(folder, FORMAT, {"pair_model": asdict(self)})


class Matcher:
    """Aligns two images. Make one with `Matcher.load`."""

    def __init__(self, folder: Path, model: PairModel, threads: int | None) -> None:
        self._model, self._descriptors = (
            model,
            Network((folder / DESCRIPTORS).read_bytes(), threads),
        )
        self._regressors = {
            t: Network((folder / f"{t}.onnx").read_bytes(), threads) for t in model.transforms
        }

    @classmethod
    def load(cls, folder: str | Path, threads: int | None = None) -> "Matcher":
        """Open a model that the `pairs` stage made."""
        with reading_manifest(Path(folder), FORMAT, ["pair_model"]) as manifest:
            model = PairModel(**manifest["pair_model"])
        return cls(Path(folder), model, threads)

    def match(self, a: PictureSource, b: PictureSource) -> Match:
        return self.match_described(self.describe(a), self.describe(b))

    def describe(self, source: PictureSource) -> Described:
        """The costly half. Keep the result to match one image against many."""
        pixels = read_rgb(source)
        return Described(pixels, self._descriptors(self._as_input(pixels))[0])

    def match_described(self, a: Described, b: Described) -> Match:
        if not self._regressors:
            return Match(a, b, fit_warps(a.descriptors, b.descriptors))
        warps = {str(t): self._regress(t, a.descriptors, b) for t in self._regressors}
        if {"affine", "spline"} <= warps.keys():
            spline = self._regress("spline", self._moved(a, warps["affine"]), b)
            assert isinstance(spline, Spline)
            warps["affine_spline"] = Spline(warps["affine"](spline.controls_xy))
        return Match(a, b, warps)

    def _regress(self, transform: Transform, a_descriptors: Array, b: Described) -> Warp:
        theta = self._regressors[transform](a_descriptors[None], b.descriptors[None])[0][0]
        return warp_from(transform, theta.astype(float))

    def _moved(self, a: Described, warp: Warp) -> Array:
        if not self._model.warps_pixels:
            return resample_descriptors(a.descriptors, warp)
        wh = (self._model.input_side,) * 2
        return self._descriptors(resample(self._as_input(a.pixels), warp, wh, cv2.BORDER_CONSTANT))[
            0
        ]

    def _as_input(self, pixels: Array) -> Array:
        return resize(pixels, (self._model.input_side,) * 2)
