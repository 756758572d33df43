import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_core.geometry import plane as geometry
from pipeline_core.geometry.bend import Bend, fit_bend
from pipeline_core.geometry.plane import box_corners, project
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.pyramid import Pyramid

SQUARE = box_corners(0, 0, 100, 100)


@given(st.lists(st.floats(-20, 20), min_size=8, max_size=8))
def test_a_homography_maps_the_corners_that_define_it(offsets):
    quad = SQUARE + np.reshape(offsets, (4, 2))
    matrix = geometry.homography_between(SQUARE, quad)
    assert project(matrix, SQUARE) == pytest.approx(quad, abs=1e-3)
    assert geometry.is_front_view(quad)
    assert not geometry.is_front_view(quad[::-1])


def test_resizing_follows_opencv_pixel_centres():
    picture = np.zeros((40, 80), np.float32)
    picture[8:12, 20:24] = 1
    y, x = np.nonzero(cv2.resize(picture, (20, 10), interpolation=cv2.INTER_AREA))
    assert project(geometry.resizing((80, 40), (20, 10)), [[21.5, 9.5]]).tolist() == [[*x, *y]]


def test_overlap_is_intersection_over_union():
    assert geometry.overlap(SQUARE, SQUARE + np.array([50, 0])) == pytest.approx(1 / 3)
    assert geometry.overlap(SQUARE, SQUARE + 200) == 0


def test_a_bent_warp_is_undone_and_a_view_follows_it():
    controls = np.random.default_rng(0).normal(0, 6, (5, 6, 2))
    plane = geometry.homography_between(SQUARE, SQUARE * 1.5 + [[30, 20], [9, 40], [0, 0], [20, 9]])
    warp, points_xy = (
        Warp(plane, Bend(SQUARE[::2], controls)),
        np.mgrid[:99:7, :99:7].reshape(2, -1).T,
    )
    assert np.abs(warp.to_photo(points_xy) - project(plane, points_xy)).max() > 5
    assert warp.to_target(warp.to_photo(points_xy)) == pytest.approx(points_xy, abs=1e-3)
    own_places = Pyramid(
        np.float32(np.dstack([*np.meshgrid(range(220), range(220)), np.ones((220, 220))]))
    )
    view = own_places.view_through(warp, geometry.stretch(1 / 7, 1 / 7), (700, 700))[..., :2]
    assert view[*(7 * points_xy.T[::-1])] == pytest.approx(warp.to_photo(points_xy), abs=0.15)


@pytest.mark.parametrize("counts", [(4, 4), (5, 9), (11, 6)])
def test_a_bend_is_recovered_from_its_shifts(counts):
    rng, box_xy = np.random.default_rng(0), np.array([[0.0, 0], [300, 200]])
    bend = Bend(box_xy, rng.normal(0, 3, (*counts[::-1], 2)))
    points_xy = rng.uniform(*box_xy, (1500, 2))
    shifts_xy, weights = bend.shifts(points_xy), np.tile([[2.0, 1], [1, 1]], (1500, 1, 1))
    fitted = fit_bend(box_xy, counts, points_xy, shifts_xy, weights, 0 * shifts_xy, 0.1)
    assert np.median(np.abs(fitted.shifts(points_xy) - shifts_xy)) < 0.05
