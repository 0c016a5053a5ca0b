import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco
from skimage.draw import polygon2mask

from training.data.raster import coverage, rasterise, rectangle, trace


def test_a_rectangle_on_pixel_borders_is_neither_shifted_nor_widened():
    expected = np.zeros((6, 9), bool)
    expected[1:4, 2:7] = True
    assert np.array_equal(rasterise([rectangle(2, 1, 7, 4)], (6, 9)), expected)
    assert np.array_equal(coverage([rectangle(2, 1, 7, 4)], (6, 9)), expected)


def test_coverage_is_the_share_of_each_pixel_and_overlaps_count_once():
    polygons = [rectangle(0.5, 0, 2.25, 1), rectangle(1, 0, 2, 1.5)]
    assert coverage(polygons, (2, 3)).tolist() == [[0.5, 1, 0.25], [0, 0.5, 0]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_any_polygon_fills_the_pixels_whose_centres_it_holds(seed):
    random = np.random.default_rng(seed)
    polygon = random.uniform(-20, 20, 2) + random.uniform(-10, 40, (random.integers(3, 9), 2))
    expected = polygon2mask((24, 31), polygon[:, ::-1] - 0.5)
    assert np.array_equal(rasterise([polygon], (24, 31)), expected)


def test_a_thin_vessel_has_the_area_and_place_that_pycocotools_gives_it():
    polygon = np.array([(5.3, 4.1), (58.2, 50.7), (54.6, 54.9), (2.1, 9.4)])
    theirs = coco.decode(coco.frPyObjects([polygon.ravel().tolist()], 64, 64))[..., 0]
    ours = rasterise([polygon], (64, 64))
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.02)
    assert np.argwhere(ours).mean(0) == pytest.approx(np.argwhere(theirs).mean(0), abs=0.3)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(bool, (9, 12), fill=st.nothing()))
def test_a_traced_mask_comes_back_exactly_with_its_holes(mask):
    assert np.array_equal(rasterise(trace(mask), mask.shape), mask)
