"""Pictures as a viewer shows them."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageFile, UnidentifiedImageError

from pipeline_core.errors import ImageError
from pipeline_core.files import files_under
from pipeline_core.geometry.plane import Array
from pipeline_core.media.deep import eight_bits
from pipeline_core.media.exif import Taken, focal_length_px, is_a_preview, taken_by_tags, upright
from pipeline_core.media.limits import MAX_MEGAPIXELS, MOST_FILE_BYTES

PICTURE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".heic", ".heif"),
    *(".webp", ".avif", ".gif", ".bmp", ".jp2", ".pgm", ".ppm"),
}
# Not all that Pillow knows: it would hand PostScript to Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "JPEG2000": ".jp2"}
HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1")


class Encoded(NamedTuple):
    """A picture file's bytes, and what to call it in a message."""

    content: bytes
    name: str = "The image"


type File = str | Path | bytes | IO[bytes] | Encoded
type PictureSource = File | Array | Image.Image


class Decoded(NamedTuple):
    rgb: Array
    # How often it was halved, which a JPEG can be as it is decoded.
    halvings: int = 0
    # Its own values, if they have more than 8 bits: uint16 or float32, grey or RGB.
    deep: Array | None = None
    focal_px: float | None = None


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def find_pictures(
    paths: Iterable[Path], is_wanted: Callable[[Path], bool] = is_picture
) -> list[Path]:
    """Files as given, and the pictures anywhere inside folders."""
    return [
        file
        for path in paths
        for file in (filter(is_wanted, files_under(path)) if path.is_dir() else [path])
    ]


def in_memory(source: PictureSource, bgr: bool = False) -> Encoded | Array | Image.Image:
    """A file is read, once. With `bgr`, an array's colours are in OpenCV's order."""
    if isinstance(source, np.ndarray):
        is_swapped = bgr and source.shape[2:] in ((3,), (4,))
        return source.take([2, 1, 0, 3][: source.shape[2]], axis=2) if is_swapped else source
    return source if isinstance(source, Image.Image) else read_file(source)


def read_file(source: File) -> Encoded:
    if isinstance(source, Encoded):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return Encoded(bytes(source))
    if not isinstance(source, str | PathLike):
        if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
            raise ImageError(
                f"{source!r:.60} is not a picture. Give a path, bytes, a file that is open "
                "in binary mode, a PIL image or an array."
            )
        if getattr(source, "seekable", bool)():
            source.seek(0)  # As Pillow does, so that what was just written can be read.
        return Encoded(source.read())
    with _reading(str(source)):
        if Path(source).stat().st_size > MOST_FILE_BYTES:
            raise ImageError(f"{source} is past the limit of 2 GB for a picture. Scale it down.")
        return Encoded(Path(source).read_bytes(), str(source))


def read_rgb(source: PictureSource) -> Array:
    """Upright 8-bit sRGB, (H, W, 3). Transparent parts are white."""
    return _opaque(read_pixels(source))


def read_photo(source: PictureSource, least_megapixels: float) -> Decoded:
    """The same, with what else it holds. A large file may come halved."""
    if isinstance(source, np.ndarray):
        pixels, deep = _from_array(source)
        return Decoded(_opaque(pixels), deep=deep)
    with _opened(source) as image:
        (width, height), halvings, focal_px = image.size, 0, focal_length_px(image)
        # Only whole halvings, whose pixels lie alike whichever way the picture is then turned.
        while (
            halvings < 3 and not (width | height) & 1 and width * height >= 4e6 * least_megapixels
        ):
            width, height, halvings = width // 2, height // 2, halvings + 1
        is_file = not isinstance(source, Image.Image)
        is_reduced = is_file and halvings and image.draft(None, (width, height))
        pixels, deep = _decode(image)
        return Decoded(_opaque(pixels), halvings if is_reduced else 0, deep, focal_px)


def read_pixels(source: PictureSource) -> Array:
    """Upright 8-bit sRGB, with a fourth channel if the picture has transparency."""
    if isinstance(source, np.ndarray):
        return _from_array(source)[0]
    with _opened(source) as image:
        return _decode(image)[0]


def suffix_for(file: Encoded) -> str:
    with _opened(file) as image:
        return SUFFIXES.get(str(image.format), f".{image.format}".lower())


def taken(source: File) -> Taken:
    with _opened(source) as image:
        return taken_by_tags(image)


def _opaque(pixels: Array) -> Array:
    return over(pixels, 255) if pixels.shape[2] == 4 else pixels


@contextmanager
def _opened(source: File | Image.Image) -> Iterator[Image.Image]:
    given = source if isinstance(source, Image.Image) else read_file(source)
    name = given.name if isinstance(given, Encoded) else "The image"
    with (
        _reading(name),
        _identified(given) if isinstance(given, Encoded) else given.copy() as image,
    ):
        if image.width * image.height > MAX_MEGAPIXELS * 1e6:
            raise ImageError(
                f"{name} is {image.width}x{image.height}, past the limit of "
                f"{MAX_MEGAPIXELS} megapixels. Scale it down."
            )
        if is_a_preview(image):
            raise ImageError(
                f"{name} is a camera's RAW file, of which only a preview can be read. "
                "Develop it, and save it as JPEG or TIFF."
            )
        yield image


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise ImageError(f"{name} is not a picture. Save it as JPEG or PNG.") from error
    except Image.DecompressionBombError as error:
        raise ImageError(
            f"{name} is past Pillow's limit. Scale it down, or raise PIL.Image.MAX_IMAGE_PIXELS."
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ImageError(f"{name} cannot be read: {cause}. Give a whole picture file.") from error


def _identified(file: Encoded) -> Image.Image:
    """From a stream, since Pillow scrambles some turned TIFFs that it maps from a path."""
    stream = io.BytesIO(file.content)
    if file.content[8:12] not in HEIF_BRANDS or b"avif" in file.content[:32]:
        return Image.open(stream, formats=FORMATS)
    if find_spec("pillow_heif") is None:
        raise ImageError(f"{file.name} is HEIC. Install Planemark with its [heic] extra.")
    from pillow_heif import HeifImageFile

    return HeifImageFile(stream)


def _from_array(pixels: Array) -> tuple[Array, Array | None]:
    """Its 8-bit pixels, and its deep ones."""
    is_deep = pixels.dtype != np.uint8
    channels = [(), (3,)] if is_deep else [(), (3,), (4,)]
    if pixels.dtype.kind not in "uif" or pixels.shape[2:] not in channels or pixels.ndim < 2:
        raise ImageError(
            f"The array is {pixels.dtype} {pixels.shape}. Give uint8 RGB of shape (H, W, 3)."
        )
    if pixels.size == 0:
        raise ImageError("The array is empty. Give uint8 RGB of shape (H, W, 3).")
    deep = _warpable(pixels) if is_deep else None
    pixels = pixels if deep is None else eight_bits(deep)
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else np.ascontiguousarray(pixels), deep


def _warpable(deep: Array) -> Array:
    fits = deep.dtype.kind in "ui" and deep.min() >= 0 and deep.max() < 2**16
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(deep, np.uint16 if fits else np.float32)


def _deep_colours(image: Image.Image) -> Array | None:
    """Upright, if the file has 16-bit RGB, of which Pillow reads only the high bytes."""
    if not isinstance(image, ImageFile.ImageFile) or image.mode != "RGB" or not image.fp:
        return None
    if not any(";16" in str(tile.args) and image.format != "BMP" for tile in image.tile):
        return None
    image.fp.seek(0)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    bgr = cv2.imdecode(np.frombuffer(image.fp.read(), np.uint8), flags)
    return None if bgr is None else cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def _decode(image: Image.Image) -> tuple[Array, Array | None]:
    """Its 8-bit pixels, and its deep ones."""
    profile = image.info.get("icc_profile")
    if (deep := _deep_colours(image)) is None:
        image = upright(image)
        deep = _warpable(np.asarray(image)) if image.mode.startswith(("I", "F")) else None
    if deep is not None:
        image = Image.fromarray(eight_bits(deep))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if profile and image.mode in ("RGB", "RGBA", "CMYK"):
        image = _in_srgb(image, profile, mode)
    return np.asarray(image if image.mode == mode else image.convert(mode)), deep


def _in_srgb(image: Image.Image, profile: bytes, mode: str) -> Image.Image:
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(source):
            return image
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, srgb, outputMode=mode) or image
    except ImageCms.PyCMSError:
        return image  # Viewers ignore a broken profile too.


def over(rgba: Array, ground: Array | int) -> Array:
    """Lay a transparent picture over a ground."""
    if rgba[..., 3].min() == 255:
        return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
    alpha = rgba[..., 3:] / np.float32(255)
    return np.asarray(alpha * rgba[..., :3] + (1 - alpha) * ground + 0.5, np.uint8)


def encode(pixels: Array, format: str = "PNG") -> bytes:
    if format in ("PNG", "TIFF"):  # OpenCV writes them several times faster, and at any depth.
        order = cv2.COLOR_RGBA2BGRA if pixels.shape[-1] == 4 else cv2.COLOR_RGB2BGR
        stored = cv2.cvtColor(pixels, order) if pixels.ndim == 3 else pixels
        return cv2.imencode(f".{format.lower()}", stored)[1].tobytes()
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, format, quality=90)
    return stream.getvalue()


def decode(encoded: bytes) -> Array:
    """The inverse of `encode`, with the channels as stored."""
    return np.asarray(Image.open(io.BytesIO(encoded)))


def grey(rgb: Array) -> Array:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def size_wh(pixels: Array) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


def scaled_wh(wh: tuple[float, float], scale: float) -> tuple[int, int]:
    return max(1, round(wh[0] * scale)), max(1, round(wh[1] * scale))


def checked_wh(wh: tuple[float, float], scale: float) -> tuple[int, int]:
    """For a picture whose size a user has chosen."""
    if not (scale > 0 and wh[0] * scale * wh[1] * scale <= MAX_MEGAPIXELS * 1e6):
        raise ImageError(
            f"A picture of {wh[0] * scale:.0f}x{wh[1] * scale:.0f} cannot be made. "
            f"Give a scale or dpi above 0 that keeps it within {MAX_MEGAPIXELS} megapixels."
        )
    return scaled_wh(wh, scale)


def resize(pixels: Array, wh: tuple[int, int]) -> Array:
    shrinking = wh[0] <= pixels.shape[1] and wh[1] <= pixels.shape[0]
    return cv2.resize(pixels, wh, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def shrink_to(pixels: Array, longest_side: int) -> Array:
    wh = size_wh(pixels)
    return resize(pixels, scaled_wh(wh, min(1.0, longest_side / max(wh))))
