"""An orthophoto of any size, read in overlapping windows that know where on earth they lie."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL.TiffImagePlugin import TiffImageFile

from pipeline_core.console import say
from pipeline_core.errors import ImageError
from pipeline_core.geometry.earth import Position, metres_from
from pipeline_core.geometry.plane import Array, project, resizing, shift
from pipeline_core.media.images import scaled_wh

GEO_KEYS_TAG = 34735
# A window answers for its core, and sees a margin round it: half of the longest marking.
CORE_M, MARGIN_M = 40, 8
LEAST_CORE_PX, LEAST_MARGIN_PX = 512, 64
# A window with more pixels across than this is read from an overview.
MOST_WINDOW_PX = 2600
# GDAL would otherwise keep a twentieth of the machine's memory in blocks that are done with.
CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Window:
    file_from_window: Array
    # As x0, y0, x1, y1 in the file's pixels, without the last row and column.
    core: tuple[int, int, int, int]
    # From the file's pixels, to the coordinates of its reference system.
    map_from_file: Array
    crs: Any

    def holds(self, window_xy: Array) -> bool:
        (file_xy,) = project(self.file_from_window, [window_xy]) + 0.5
        return bool((file_xy >= self.core[:2]).all() and (file_xy < self.core[2:]).all())

    def position(self, file_xy: Array) -> Position:
        return _position(self.crs, self.map_from_file, file_xy)


def is_geotiff(path: Path) -> bool:
    """False also where the extra is missing, so that the file is still aligned as a picture."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    if find_spec("rasterio") is None:
        with suppress(OSError, SyntaxError, ValueError), TiffImageFile(path) as image:
            if GEO_KEYS_TAG in image.tag_v2:
                say(f"{path} is a GeoTIFF. For positions and any size, install the [geo] extra.")
        return False
    with suppress(ImageError), _opened(path) as dataset:
        is_on_earth = dataset.crs and (dataset.crs.is_projected or dataset.crs.is_geographic)
        return bool(is_on_earth and not dataset.transform.is_identity)
    return False


def read_windows(path: Path) -> Iterator[tuple[Window, Array]]:
    """Each with its RGB pixels. Those that hold no data are left out."""
    with _opened(path) as dataset:
        size_xy = np.array([dataset.width, dataset.height])
        map_from_file = np.reshape(dataset.transform, (3, 3)) @ shift(0.5, 0.5)
        middle, beside = (_position(dataset.crs, map_from_file, size_xy / 2 + x) for x in (0, 1))
        pixel_m = np.linalg.norm(metres_from(middle, beside)) / np.sqrt(2)
        core = max(LEAST_CORE_PX, round(CORE_M / pixel_m))
        margin = max(LEAST_MARGIN_PX, round(MARGIN_M / pixel_m))
        is_blank = True
        for top, left in product(range(0, dataset.height, core), range(0, dataset.width, core)):
            x0, y0 = max(0, left - margin), max(0, top - margin)
            x1, y1 = np.minimum(np.add((left, top), core + margin), size_xy).tolist()
            wh = scaled_wh((x1 - x0, y1 - y0), min(1, MOST_WINDOW_PX / max(x1 - x0, y1 - y0)))
            pixels = _pixels(dataset, ((y0, y1), (x0, x1)), wh)
            if pixels is not None:
                is_blank = False
                file_from_window = shift(x0, y0) @ resizing(wh, (x1 - x0, y1 - y0))
                box = left, top, min(left + core, x1), min(top + core, y1)
                yield Window(file_from_window, box, map_from_file, dataset.crs), pixels
    if is_blank:
        raise ImageError(f"{path} holds no picture, only one level or no data. Export it again.")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import rasterio

    try:
        with warnings.catch_warnings(action="ignore"):  # Of a TIFF that is a plain picture.
            # Only this driver: a virtual raster under a TIFF's name could read other files or URLs.
            dataset = rasterio.open(path.resolve(), driver="GTiff")
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), dataset:
            yield dataset
    except rasterio.errors.RasterioError as error:
        cause = error.__cause__ or error
        raise ImageError(f"{path} cannot be read: {cause}. Give a whole GeoTIFF.") from error


def _pixels(dataset: Any, rows_and_columns: Any, wh: tuple[int, int]) -> Array | None:
    from rasterio.enums import ColorInterp, Resampling

    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    if set(colours) <= set(dataset.colorinterp):
        bands = [dataset.colorinterp.index(colour) + 1 for colour in colours]
    else:
        bands = [1, 2, 3] if dataset.count >= 3 else [1, 1, 1]
    is_indexed = dataset.colorinterp[0] == ColorInterp.palette
    resampling = Resampling.nearest if is_indexed else Resampling.average
    levels = dataset.read(
        bands, window=rows_and_columns, out_shape=(3, *wh[::-1]), resampling=resampling, masked=True
    )
    known = levels[:, ::4, ::4].compressed()
    known = known[np.isfinite(known)]
    if not known.size or known.min() == known.max():
        return None
    if is_indexed:
        return np.array(list(dataset.colormap(1).values()), np.uint8)[:, :3][levels.data[0]]
    if levels.dtype != np.uint8:
        # Black stays at zero, since a marking's contrast is a ratio.
        darkest, brightest = min(0.0, float(known.min())), float(known.max())
        levels = (levels.astype(np.float32) - darkest) * (255 / (brightest - darkest))
    bytes_ = np.nan_to_num(levels.filled(0)).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(bytes_.transpose(1, 2, 0))


def _position(crs: Any, map_from_file: Array, file_xy: Array) -> Position:
    from rasterio.warp import transform

    (longitude,), (latitude,) = transform(crs, "EPSG:4326", *project(map_from_file, [file_xy]).T)
    return Position(latitude, longitude)
