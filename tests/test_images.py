import io
import struct
import warnings

import cv2
import numpy as np
import pytest
from PIL import Image
from pillow_heif import from_pillow
from support import ground

from pipeline_core.errors import ImageError
from pipeline_core.geometry.plane import resizing, shift, stretch
from pipeline_core.media import images
from pipeline_core.media.images import find_pictures, read_rgb, taken
from pipeline_core.media.pyramid import Pyramid

PICTURE = ground((96, 64))


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "turned.png", exif=exif)
    assert (read_rgb(tmp_path / "turned.png") == PICTURE).all()


@pytest.mark.parametrize(
    ("name", "mode"), [("a.JPG", "CMYK"), ("a.webp", "RGB"), ("a.avif", "RGB"), ("a.gif", "P")]
)
def test_formats_read_as_they_look(tmp_path, name, mode):
    Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE).save(
        tmp_path / name, quality=95
    )
    assert np.abs(read_rgb(tmp_path / name) - PICTURE.astype(int)).mean() < 8


def test_heic_is_read_or_its_extra_is_named(tmp_path, monkeypatch):
    from_pillow(Image.fromarray(PICTURE)).save(tmp_path / "a.heic", quality=95)
    assert np.abs(read_rgb(tmp_path / "a.heic") - PICTURE.astype(int)).mean() < 6
    monkeypatch.setattr(images, "find_spec", lambda name: None)
    with pytest.raises(ImageError, match=r"\[heic\]"):
        read_rgb(tmp_path / "a.heic")


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_grey_is_scaled_and_not_clipped(tmp_path, white):
    Image.fromarray(np.uint16([[0, white / 5, white]])).save(tmp_path / "deep.png")
    assert read_rgb(tmp_path / "deep.png")[0, :, 0].tolist() == [0, 51, 255]


def test_transparent_parts_are_white():
    assert read_rgb(Image.new("RGBA", (2, 2), (9, 9, 9, 0))).min() == 255


def test_a_truncated_file_is_an_error(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(images.encode(ground(), "JPEG")[:20_000])
    with pytest.raises(ImageError, match=r"cut\.jpg cannot be read"):
        read_rgb(tmp_path / "cut.jpg")


def test_a_huge_picture_is_refused(tmp_path):
    Image.new("1", (15_000, 14_000)).save(tmp_path / "huge.png")
    with pytest.raises(ImageError, match="200 megapixels"):
        read_rgb(tmp_path / "huge.png")


def test_an_array_of_floats_is_read_and_one_of_another_shape_is_refused():
    assert np.abs(read_rgb(PICTURE / 255) - PICTURE.astype(int)).max() <= 1
    with pytest.raises(ImageError, match="uint8"):
        read_rgb(np.zeros((3, 64, 96), np.uint8))


def test_folders_give_their_pictures_and_not_their_strays(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in ("b.JPG", "inner/a.png", "notes.txt", "._b.JPG"):
        (tmp_path / name).touch()
    assert find_pictures([tmp_path]) == [tmp_path / "b.JPG", tmp_path / "inner/a.png"]


def test_a_shrunk_view_neither_aliases_nor_shifts():
    stripes = np.tile(np.uint8([0, 255]), (401, 200))
    assert np.ptp(Pyramid(stripes).view(resizing((57, 57), (400, 401)), (57, 57))) <= 1
    ramp = np.tile(np.arange(401, dtype=np.float32), (401, 1))
    view = Pyramid(ramp).view(resizing((50, 50), (400, 400)), (50, 50))
    assert view[10, 10] == pytest.approx(83.5, abs=0.05)


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize(("wh", "is_reduced"), [((3000, 2000), True), ((3001, 2001), False)])
def test_a_large_jpeg_gives_the_same_views_and_is_decoded_whole_only_for_a_close_one(
    tmp_path, orientation, wh, is_reduced
):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(ground(wh)).save(path := tmp_path / "a.jpg", exif=exif, quality=95)
    lazy, whole = Pyramid.open(path), Pyramid(read_rgb(path))
    path.unlink()
    assert lazy.wh == whole.wh
    far, near = (shift(700, 900) @ stretch(step, step) for step in (2.5, 1))
    assert cv2.absdiff(lazy.view(far, (300, 300)), whole.view(far, (300, 300))).mean() < 1
    assert lazy.late_seconds == 0
    assert np.array_equal(lazy.view(near, (300, 300)), whole.view(near, (300, 300)))
    assert (lazy.late_seconds > 0) == is_reduced


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_an_uncompressed_tiff_is_turned_whole(tmp_path, mode):
    picture = np.arange(24, dtype=np.uint8).reshape(4, 6)
    Image.fromarray(picture).convert(mode).save(tmp_path / "a.tif", tiffinfo={0x0112: 6})
    assert (read_rgb(tmp_path / "a.tif")[..., 0] == np.rot90(picture, -1)).all()


# A tag that should hold a fraction, with text, with too many numbers, and pointing nowhere.
@pytest.mark.parametrize(
    "odd", [(0x011A, 2, 4, 0x41414100), (0x0128, 9, 1, 2**31), (0x8769, 4, 1, 9999)]
)
def test_an_odd_exif_value_does_not_keep_a_photo_from_being_turned(odd):
    entries = struct.pack(">HHII", 0x0112, 3, 1, 6 << 16) + struct.pack(">HHII", *odd)
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + entries + bytes(4)
    Image.new("RGB", (60, 40)).save(file := io.BytesIO(), "JPEG", exif=exif)
    with warnings.catch_warnings(action="ignore"):
        assert Pyramid.open(file).wh == (40, 60)
        assert taken(file).time is None


@pytest.mark.parametrize("tags", [{254: 1}, {50706: b"\1\4\0\0"}])
def test_a_raw_file_is_not_read_as_its_thumbnail(tmp_path, tags):
    Image.new("RGB", (160, 120)).save(tmp_path / "a.nef", "TIFF", tiffinfo=tags)
    with pytest.raises(ImageError, match=r"a\.nef is a camera's RAW file"):
        read_rgb(tmp_path / "a.nef")
