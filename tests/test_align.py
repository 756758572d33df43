import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import REPOSITORY, TILTED, corner_error, ground, pasted, proposal_at

from pipeline_core.apps.add.quality import weaknesses
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.locate.features import Features
from pipeline_core.engine.locate.views import steep_views
from pipeline_core.engine.locate.votes import Votes
from pipeline_core.engine.reasons import why_absent, why_little_matches
from pipeline_core.engine.symmetry import symmetries
from pipeline_core.engine.texture.refine import TextureRefiner
from pipeline_core.evaluate.calibration import error_scale
from pipeline_core.geometry.plane import UNIT_CORNERS, box_corners, homography_between, project
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.render import Source, render_target
from planemark import Aligner, PlanemarkError

ASTRONAUT = REPOSITORY / "targets/astronaut.jpg"
REFINER = TextureRefiner()


def offsets(limit):
    return st.lists(st.floats(-limit, limit), min_size=8, max_size=8).map(
        lambda v: np.reshape(v, (4, 2))
    )


def answer_at(targets, photo, corners_xy):
    """What becomes of a proposal of the first target."""
    answers = Finder(targets).answers(Pyramid(photo), [proposal_at(targets[0], corners_xy)])
    return next(answers, None)


def verdict_on(picture, target):
    answer = answer_at([target], pasted(picture, TILTED), TILTED)
    return answer and answer.verdict


@given(offsets(50), st.integers(0, 3), offsets(22))
def test_refinement_recovers_a_view_from_a_rough_guess(astronaut, view, turns, roughness):
    true_xy = np.roll(TILTED + view, turns, axis=0)
    fit = REFINER.refine(
        Pyramid(pasted(astronaut.image, true_xy)), proposal_at(astronaut, true_xy + roughness)
    )
    assert corner_error(fit.pose.corners_xy, true_xy) < 0.3


def test_refinement_bears_shade_noise_an_occluder_and_the_frames_edge(astronaut):
    true_xy = TILTED + np.array([260, 0])
    photo = pasted(astronaut.image, true_xy) * np.linspace(0.2, 0.8, 600)[:, None, None]
    photo[250:400, 520:640] = 200
    photo = np.uint8((photo + np.random.default_rng(0).normal(20, 4, photo.shape)).clip(0, 255))
    fit = REFINER.refine(Pyramid(photo), proposal_at(astronaut, true_xy + 12))
    assert corner_error(fit.pose.corners_xy, true_xy) < 0.5


def test_chance_matches_in_a_blurred_photo_do_not_move_the_pose(astronaut):
    true_xy = astronaut.corners_xy + 40
    blurred = cv2.GaussianBlur(np.pad(astronaut.image, [(40,), (40,), (0,)], "edge"), (0, 0), 9)
    for seed in range(12):
        noise = np.random.default_rng(seed).normal(0, 2, (*blurred.shape[:2], 1))
        photo = Pyramid(np.uint8((blurred + noise).clip(0, 255)))
        fit = REFINER.refine(photo, proposal_at(astronaut, true_xy))
        assert corner_error(fit.pose.corners_xy, true_xy) < 3


def test_another_picture_is_not_aligned(astronaut, coffee):
    assert verdict_on(astronaut.image, astronaut) == "aligned"
    assert verdict_on(coffee.image, astronaut) is None
    assert verdict_on(np.full((99, 99, 3), 90, np.uint8), astronaut) is None


def test_a_look_alike_with_the_same_banner_is_uncertain(astronaut, coffee):
    look_alike = cv2.resize(coffee.image, astronaut.wh)
    look_alike[:210] = astronaut.image[:210]
    assert verdict_on(look_alike, astronaut) == "uncertain"


@pytest.mark.parametrize(("left", "verdict"), [(560, "aligned"), (715, "uncertain")])
def test_a_sliver_at_the_frames_edge_is_uncertain(astronaut, left, verdict):
    true_xy = box_corners(left, 100, left + 400, 500)
    assert answer_at([astronaut], pasted(astronaut.image, true_xy), true_xy).verdict == verdict


def test_other_colours_are_uncertain_but_a_cast_or_none_is_not(astronaut):
    assert verdict_on(astronaut.image[..., ::-1].copy(), astronaut) == "uncertain"
    assert verdict_on(np.uint8(astronaut.image * (0.5, 0.7, 1)), astronaut) == "aligned"
    assert (
        verdict_on(np.uint8(astronaut.image.mean(2)[..., None] * (0.6, 0.8, 1)), astronaut)
        == "aligned"
    )


def test_votes_give_a_pose_for_each_copy_and_none_for_noise(astronaut, coffee):
    rng = np.random.default_rng(0)
    copies = [box_corners(16, 16, 112, 112), np.roll(box_corners(120, 40, 200, 120), 1, axis=0)]
    cells = np.mgrid[3.5:320:8, 3.5:240:8].reshape(2, -1).T
    target, unit_xy = np.ones(len(cells), int), rng.random((len(cells), 2))
    for quad in copies:
        on_copy = project(homography_between(quad, UNIT_CORNERS), cells)
        inside = (np.abs(on_copy - 0.5) < 0.5).all(axis=1)
        target[inside], unit_xy[inside] = 0, on_copy[inside]
    votes = Votes(cells, target, unit_xy, np.where(target, 0.2, 0.8))
    firm = [g for g in votes.guesses([astronaut, coffee], (320, 240), 3) if g.probability > 0.5]
    assert [guess.target.name for guess in firm] == ["astronaut"] * 2
    assert max(corner_error(g.corners_xy, quad) for g, quad in zip(firm, copies, strict=True)) < 0.5


def test_the_homography_starts_from_the_references_own_pixels(astronaut):
    aligner = Aligner.from_reference(ASTRONAUT, box=(60, 40, 459, 479))
    (found,) = aligner.align(Image.fromarray(pasted(astronaut.image, TILTED)))
    assert (found.target, found.verdict) == ("astronaut", "aligned")
    assert corner_error(project(found.homography, astronaut.corners_xy), TILTED) < 0.3
    assert (
        corner_error(project(found.homography, box_corners(60, 40, 459, 479)), found.corners) < 1e-6
    )
    assert np.abs(np.asarray(found.rectified(), int) - astronaut.image[40:480, 60:460]).mean() < 7


@pytest.mark.parametrize("photo", [ground(), np.zeros((1, 1, 3), np.uint8), ground((3000, 5))])
def test_a_photo_without_the_target_gives_nothing(photo):
    assert Aligner.from_reference(ASTRONAUT).align(photo) == []


def test_a_strip_of_a_photo_gets_no_vast_views():
    assert len(steep_views((1920, 1080))) == 12
    assert 0 < sum(np.prod(view.wh) for view in steep_views((20_000, 50))) < 1e6


def test_a_folder_that_is_no_model_is_named(tmp_path):
    with pytest.raises(PlanemarkError, match="is not a model"):
        Aligner.load(tmp_path)


def test_two_copies_are_found_without_training(astronaut):
    copies = [box_corners(30, 40, 330, 340), np.roll(box_corners(420, 220, 760, 560), 1, axis=0)]
    photo = pasted(astronaut.image, copies[1], pasted(astronaut.image, copies[0]))
    found = sorted(Aligner.from_reference(ASTRONAUT).align(photo), key=lambda a: a.corners.mean())
    assert [corner_error(a.corners, xy) < 0.3 for a, xy in zip(found, copies, strict=True)] == [
        True
    ] * 2


@pytest.fixture
def editions(tmp_path, astronaut, coffee):
    """The astronaut, an edition with another corner, and a plain duplicate."""
    other = astronaut.image.copy()
    other[330:, :250] = coffee.image[100:282, 150:400]
    for name, picture in (("other", other), ("duplicate", astronaut.image)):
        Image.fromarray(picture).save(tmp_path / f"{name}.png")
    return [
        astronaut,
        *(render_target(Source(tmp_path / f"{n}.png", n)) for n in ("other", "duplicate")),
    ]


def test_look_alikes_are_measured_in_each_others_place(editions, coffee):
    astronaut, other, duplicate = editions
    assert set(Finder([*editions, coffee]).catalogue.look_alikes(astronaut)) == {other, duplicate}

    def named(targets, shown):
        return answer_at(targets, pasted(shown.image, TILTED), TILTED)

    assert [
        (a.target, a.verdict) for a in (named(editions[:2], t) for t in (astronaut, other))
    ] == [
        ("astronaut", "aligned"),
        ("other", "aligned"),
    ]
    assert "cannot be told from" in named([astronaut, duplicate], astronaut).reason


@pytest.mark.parametrize(
    ("draw", "weakness"),
    [
        (lambda photo: photo, None),
        (
            lambda photo: np.uint8(np.dstack([np.linspace(0, 255, 512)[None].repeat(512, 0)] * 3)),
            "little texture",
        ),
        (lambda photo: np.tile(photo[100:196, 180:276], (5, 5, 1)), "repeats"),
        (lambda photo: np.vstack([photo[:256], photo[255::-1, ::-1]]), "symmetric"),
        (lambda photo: photo[::5, ::5], "few pixels"),
    ],
)
def test_a_weak_reference_is_told_why(tmp_path, astronaut, draw, weakness):
    Image.fromarray(draw(astronaut.image)).save(tmp_path / "a.png")
    found = weaknesses(render_target(Source(tmp_path / "a.png", "a", "photo")), [])
    assert [text.partition(":")[0] for text in found] == [weakness] * bool(weakness)


def test_reasons_say_what_to_do(astronaut):
    sharp, pose = pasted(astronaut.image, TILTED), proposal_at(astronaut, TILTED)
    blurred, glare = (
        cv2.GaussianBlur(sharp, (0, 0), 9),
        cv2.circle(sharp.copy(), (400, 300), 150, (255,) * 3, -1),
    )
    assert "too small" in why_little_matches(proposal_at(astronaut, TILTED / 8), Pyramid(sharp))
    for photo, reason in ((blurred, "blurred"), (glare, "glare"), (ground(), "hidden")):
        assert reason in why_little_matches(pose, Pyramid(photo))
    for photo, reason in ((blurred, "blurred"), (sharp // 12, "too dark"), (ground(), "not there")):
        assert reason in why_absent(Pyramid(photo))


def test_the_error_scale_follows_many_scenes_and_hardly_a_few():
    assert error_scale(list(np.linspace(0, 2, 9001))) == pytest.approx(1.8, abs=0.02)
    assert error_scale([3.0] * 4) == pytest.approx(1.04, abs=0.01)


def test_a_small_detail_overrules_a_near_symmetry(tmp_path, astronaut):
    picture = np.vstack([astronaut.image[:256], astronaut.image[255::-1, ::-1]])
    picture[20:110, 20:110] = (
        picture[20:110, 20:110] // 4 * 3 + astronaut.image[300:390, 200:290] // 4
    )
    picture[380:470, 30:120] = cv2.GaussianBlur(picture[380:470, 30:120], (0, 0), 5)
    Image.fromarray(picture).save(tmp_path / "a.png")
    target, true_xy = render_target(Source(tmp_path / "a.png", "a")), np.roll(TILTED, 2, axis=0)
    assert len(symmetries(target)) == 2
    found = answer_at([target], pasted(picture, true_xy), true_xy)
    assert corner_error(found.corners, true_xy) < 0.5


def test_the_reflection_of_a_balanced_design_is_not_aligned(tmp_path, astronaut):
    picture = np.hstack([astronaut.image[:, :256], astronaut.image[:, 255::-1]])
    picture[340:] = astronaut.image[340:]
    Image.fromarray(picture).save(tmp_path / "a.png")
    target = render_target(Source(tmp_path / "a.png", "a"))
    photos = (pasted(shown, TILTED) for shown in (picture, picture[:, ::-1].copy()))
    found = [answer_at([target], photo, TILTED) for photo in photos]
    assert [answer.reason for answer in found] == [None, "it is a mirror image"]


@pytest.mark.parametrize(
    ("kind", "detector", "norm"),
    [
        ("sift", cv2.SIFT.create(8000, enable_precise_upscale=True), cv2.NORM_L2),
        ("orb", cv2.ORB.create(4000), cv2.NORM_HAMMING),
    ],
)
def test_features_match_as_opencv_matches_them(coffee, kind, detector, norm):
    pictures = coffee.image[..., 1], cv2.resize(coffee.image[20:, :, 0], (400, 300))
    ours, theirs = (detector.detectAndCompute(picture, None) for picture in pictures)
    expected = [
        (ours[0][best.queryIdx].pt, theirs[0][best.trainIdx].pt)
        for best, second in cv2.BFMatcher(norm).knnMatch(ours[1], theirs[1], k=2)
        if best.distance < 0.8 * second.distance
    ]
    first, second = (Features.of(picture, kind) for picture in pictures)
    assert len(expected) > 20
    assert np.array_equal(np.stack(first.match(second), axis=1), expected)
