import math

import numpy as np
import pytest

from training.evaluation.masks import cl_dice, distances, mask_metrics, overlaps, polygon_f1


def block(rows, columns):
    mask = np.zeros((40, 50), bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


EMPTY = block((0, 0), (0, 0))


def test_overlaps_of_100_pixels_with_200_sharing_50():
    found = overlaps(block((0, 10), (0, 10)), block((0, 10), (5, 25)))
    assert found == pytest.approx(
        {"precision": 0.5, "recall": 0.25, "f1": 1 / 3, "iou": 0.2, "accuracy": 0.9}
    )


def test_empty_masks_agree_only_with_each_other_and_have_no_distances():
    some = block((5, 9), (5, 20))
    for first, second, expected in ((EMPTY, EMPTY, 1), (EMPTY, some, 0), (some, EMPTY, 0)):
        found = mask_metrics(first, second)
        assert {found[x] for x in ("precision", "recall", "f1", "iou", "cl_dice")} == {expected}
        assert all(math.isnan(found[x]) for x in ("mhd_px", "hd95_px", "assd_px"))


def test_centreline_dice_forgives_width_but_not_a_missing_stretch():
    line = block((20, 21), (0, 40))
    assert cl_dice(block((19, 22), (0, 40)), line) > 0.97
    assert cl_dice(block((20, 21), (0, 20)), line) == pytest.approx(2 / 3)


def test_distances_between_a_point_and_a_line_that_starts_at_it():
    found = distances(block((7, 8), (0, 1)), block((7, 8), (0, 21)))
    assert found == pytest.approx({"mhd_px": 10, "hd95_px": 19, "assd_px": 210 / 22})


def test_distances_are_between_borders():
    found = distances(block((10, 30), (10, 30)), block((12, 28), (12, 28)))
    inwards, outwards = 64 * 2 + 8 * math.sqrt(5) + 4 * math.sqrt(8), 60 * 2
    assert found["mhd_px"] == pytest.approx(inwards / 76)
    assert found["assd_px"] == pytest.approx((inwards + outwards) / (76 + 60))


def test_polygon_f1_weighs_a_small_lesion_like_a_large_one():
    large, small, stray = block((0, 20), (0, 20)), block((30, 32), (0, 2)), block((0, 2), (40, 42))
    assert polygon_f1([large], [large, small]) == 0.5
    assert polygon_f1([large, small, stray], [large, small]) == pytest.approx(2 / 3)
    assert polygon_f1([block((0, 10), (0, 20))], [large]) == pytest.approx(2 / 3)
    assert (polygon_f1([], [large]), polygon_f1([large], []), polygon_f1([], [])) == (0, 0, 1)
