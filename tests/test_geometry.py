import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_core.geometry import plane as geometry
from pipeline_core.geometry.plane import box_corners, project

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
