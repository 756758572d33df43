import csv
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import rasterio.warp
from PIL import ExifTags, Image
from roads import LANE_M, dashcam_frame, drawing, lying
from support import painted
from typer.testing import CliRunner

from pipeline_core.apps.batch.batch import Work, align_files
from pipeline_core.apps.batch.gallery import RectifiedSize
from pipeline_core.apps.listing import Listing
from pipeline_core.apps.survey.changes import compare_surveys
from pipeline_core.apps.survey.markings import Sighting
from pipeline_core.apps.survey.places import Trip
from pipeline_core.apps.survey.survey import Survey, write_points
from pipeline_core.engine.finder import Finder
from pipeline_core.errors import FormatError, ImageError
from pipeline_core.geometry.earth import METRES_PER_DEGREE, Position, metres_from
from pipeline_core.geometry.plane import box_corners
from pipeline_core.media import geotiff
from pipeline_core.media.gps import GpsTrack
from pipeline_core.media.video import video_writer
from planemark.cli import app

START, HOME = datetime(2026, 5, 4, 10, 0, tzinfo=UTC), Position(48.0, 11.0)
FROM_ABOVE = np.array([[230.0, 110], [400, 150], [350, 430], [160, 390]])
NAMES = ["us-left-short", "us-straight-short", "us-straight-right"]


@pytest.fixture(scope="module")
def aligner():
    return Finder([drawing(name) for name in NAMES], threads=1)


def surveyed(aligner, files, out, track=None, offset=0.0):
    with out.with_suffix(".jsonl").open("w") as stream:
        assert align_files(
            Work(aligner, size=RectifiedSize()),
            files,
            None,
            Listing(stream, "json"),
            out,
            Trip(track, offset),
        )
    return list(csv.DictReader((out / "survey.csv").open(encoding="utf-8-sig")))


def gpx(path, *points):
    """Each point is seconds after START, and degrees."""
    body = "".join(
        f'<trkpt lat="{y}" lon="{x}"><time>{(START + timedelta(0, at)).isoformat()}</time></trkpt>'
        for at, y, x in points
    )
    path.write_text(f'<gpx version="1.1"><trk><trkseg>{body}</trkseg></trk></gpx>')
    return path


def metres_north(row):
    return metres_from(HOME, [float(row["latitude"]), float(row["longitude"])])[0, 1]


def test_photos_are_listed_worst_first_where_their_exif_says(tmp_path, aligner):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33, 30, 0), 3: "W", 4: (70, 15, 36)}
    exif[ExifTags.IFD.Exif] = {0x9003: "2026:05:04 10:20:30", 0x9011: "-04:00"}
    files = [tmp_path / "=fresh.jpg", tmp_path / "worn.jpg"]
    for path, lost in zip(files, (0, 0.4), strict=True):
        photo, _ = painted(drawing(NAMES[0]), FROM_ABOVE, 1, lost)
        Image.fromarray(photo).save(path, exif=exif if lost else b"")
    worn, fresh = surveyed(aligner, files, out := tmp_path / "out")
    assert (Path(worn["photo"]).name, worn["time"]) == ("worn.jpg", "2026-05-04T10:20:30-04:00")
    assert float(worn["paint_left"]) < float(fresh["paint_left"])
    assert Image.open(out / worn["picture"]).size == drawing(NAMES[0]).wh
    features = json.loads((out / "survey.geojson").read_text())["features"]
    assert [f["geometry"] and f["geometry"]["coordinates"] for f in features] == [
        [-70.26, -33.5],
        None,
    ]


def test_a_drive_lists_each_marking_once_at_its_place_on_the_track(tmp_path, aligner):
    rng, speed = np.random.default_rng(0), 9
    road = [(NAMES[0], -LANE_M, 16), (NAMES[1], 0, 16), (NAMES[2], 0, 33), (NAMES[1], 0, 50)]
    with video_writer(video := tmp_path / "drive.mp4") as writer:
        for seconds in np.arange(0, 5.3, 0.2):
            seen = [
                (drawing(name).mask, lying(drawing(name), across, ahead))
                for name, across, at in road
                if 3 < (ahead := at - speed * seconds) < 40
            ]
            writer.add(dashcam_frame(seen, rng), seconds)
    # The video has no time of its own, and began 20 s after the track.
    way = [(at, HOME.latitude + speed * (at - 20) / METRES_PER_DEGREE, 11) for at in range(40)]
    track = GpsTrack.read(gpx(tmp_path / "drive.gpx", *way))
    rows = surveyed(aligner, [video], tmp_path / "out", track, offset=20)
    rows.sort(key=lambda row: (round(metres_north(row) / 17), row["target"]))
    assert [row["target"] for row in rows] == [name for name, _, _ in road]
    assert [metres_north(row) for row in rows] == pytest.approx([at for *_, at in road], abs=3)
    page = (tmp_path / "out/index.html").read_text()
    assert page.count("<circle") == page.count("openstreetmap.org/?mlat=48.000") == len(road)
    assert len(re.findall(r"drive\.mp4 at 0:0[0-5]</a>", page)) == len(road)


def test_frames_vote_on_name_and_wear_and_a_lone_sighting_does_not_count(clip):
    def sighting(step, name, left, x=400, verdict="aligned"):
        corners = box_corners(x, 300 + 20 * step, x + 60 + 5 * step, 330 + 25 * step).tolist()
        line = {"frame": 6 * step, "seconds": 0.2 * step, "corners": corners, "verdict": verdict}
        return Sighting(
            clip, line | {"target": name, "paint_left": left, "contrast": 1}, 800, "", ""
        )

    survey = Survey(Trip())
    for step, (name, left) in enumerate([("a", 0.62), ("a", 0.6), ("a", 0.1), ("b", 0.9)]):
        beside = sighting(step, "c", 0.3, 250, "uncertain")
        survey.add([beside, sighting(step, name, left)])
    survey.add([sighting(9, "a", 0.2)])
    rows = [(r["target"], r["paint_left"], r["sightings"], r["verdict"]) for r in survey.rows()]
    assert rows == [("c", 0.3, 4, "uncertain"), ("a", 0.6, 4, "aligned")]


def test_a_track_is_followed_over_the_date_line_but_not_through_a_gap(tmp_path):
    points = (0, 10, 179.9999), (10, 10.0002, -179.9999), (100, 10.1, -179.9), (900, 10.1, -179.9)
    track = GpsTrack.read(gpx(tmp_path / "track.gpx", *points))

    def at(seconds):
        return track.at(START + timedelta(seconds=seconds))

    assert at(7.5) == pytest.approx((10.00015, -179.99995), abs=1e-7)
    assert at(500) == at(901) == pytest.approx((10.1, -179.9))
    assert at(50) is at(-60) is at(1000) is None


@pytest.mark.parametrize(
    "text", ["a,b", "<gpx><trk><trkseg><trkpt lat='1' lon='2'/></trkseg></trk></gpx>"]
)
def test_a_track_that_cannot_be_used_is_named(tmp_path, text):
    (tmp_path / "track.gpx").write_text(text)
    with pytest.raises(FormatError, match=r"track\.gpx"):
        GpsTrack.read(tmp_path / "track.gpx")


def orthophoto(path, pixels, dtype="uint8"):
    """At 4 cm a pixel, from 500 km east and 5300 km north in UTM zone 32."""
    transform = rasterio.Affine(0.04, 0, 500_000, 0, -0.04, 5_300_000)
    size = {"height": pixels.shape[0], "width": pixels.shape[1], "count": 3, "dtype": dtype}
    with rasterio.open(path, "w", "GTiff", crs="EPSG:32632", transform=transform, **size) as file:
        file.write(pixels.transpose(2, 0, 1).astype(dtype) * (1 if dtype == "uint8" else 16))
    return path


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_an_orthophoto_gives_each_marking_once_at_its_own_place(tmp_path, aligner, dtype):
    # The second lies across the corner where four windows meet.
    centres_xy, box_xy = np.array([[320, 240], [1000, 1000]]), box_corners(-22, -62, 22, 62)
    pixels = np.uint8(np.random.default_rng(0).normal(80, 3, (1300, 1400, 1))).repeat(3, 2)
    for x, y in centres_xy:
        tile, _ = painted(drawing(NAMES[1]), box_xy + np.array([320, 240]))
        pixels[y - 240 : y + 240, x - 320 : x + 320] = tile
    rows = surveyed(aligner, [orthophoto(tmp_path / "town.tif", pixels, dtype)], tmp_path / "out")
    degrees = [[float(row[key]) for row in rows] for key in ("longitude", "latitude")]
    found_m = np.transpose(rasterio.warp.transform("EPSG:4326", "EPSG:32632", *degrees))
    true_m = (500_000, 5_300_000) + (centres_xy + 0.5) * (0.04, -0.04)
    assert np.sort(found_m, axis=0) == pytest.approx(np.sort(true_m, axis=0), abs=0.1)
    lines = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    found_xy = [np.mean(line["corners"], axis=0) for line in lines if line["target"]]
    assert np.sort(found_xy, axis=0) == pytest.approx(centres_xy, abs=2)


def test_an_orthophoto_that_is_cut_short_is_named_and_a_plain_tiff_is_a_picture(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(600, 600, 3), dtype=np.uint8)
    path = orthophoto(tmp_path / "cut.tif", pixels)
    path.write_bytes(path.read_bytes()[:300_000])
    with pytest.raises(ImageError, match=r"cut\.tif cannot be read"):
        list(geotiff.read_windows(path))
    Image.fromarray(pixels).save(tmp_path / "plain.tif")
    assert not geotiff.is_geotiff(tmp_path / "plain.tif")


def survey_of(folder, *markings):
    """Each marking is a name, metres north, the share of its paint left and its contrast."""
    rows = [
        {"target": name, "latitude": HOME.latitude + north / METRES_PER_DEGREE, "longitude": 11}
        | {"paint_left": left, "contrast": contrast, "verdict": "aligned", "within_m": 10}
        for name, north, left, contrast in markings
    ]
    write_points(rows, list(rows[0]), folder / "survey.geojson")
    return folder


def test_two_surveys_are_paired_by_place_and_name(tmp_path):
    before = [("left", 0, 0.9, 1), ("straight", 2, 0.9, 1), ("left", 100, 0.5, 1)]
    before += [("left", 200, 0.9, 1), ("stop", 300, 0.95, 1.5), ("left", 400, 0.9, 1)]
    after = [("straight", 0, 0.88, 1), ("left", 6, 0.6, 1), ("left", 104, 1.0, 1)]
    after += [("stop", 300, 0.95, 0.3), ("right", 401, 1, 1), ("left", 500, 1, 1)]
    old, new = survey_of(tmp_path / "old", *before), survey_of(tmp_path / "new", *after)
    done = CliRunner().invoke(
        app, ["compare", str(old), str(new), "--json", "--out", str(tmp_path / "page")]
    )
    changes = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(row["change"], round(metres_north(row))) for row in changes] == [
        ("went", 200),
        ("wore", 6),
        ("wore", 300),
        ("replaced", 401),
        ("repainted", 104),
        ("new", 500),
        ("same", 0),
    ]
    assert (tmp_path / "page/index.html").read_text().count("<circle") == len(changes)


def test_a_survey_without_positions_cannot_be_compared(tmp_path):
    old = survey_of(tmp_path / "old", ("left", 0, 0.9, 1))
    row = {"target": "left", "paint_left": 1, "latitude": None, "longitude": None}
    write_points([row], list(row), tmp_path / "new/survey.geojson")
    with pytest.raises(FormatError, match="--gpx"):
        compare_surveys(old, tmp_path / "new")
