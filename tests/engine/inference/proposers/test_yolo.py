import numpy as np
import pytest

from engine.inference.bundle import Thresholds
from engine.inference.proposers.yolo import decode
from training.data.raster import rasterise

ANCHORS = 8 * 8 + 4 * 4 + 2 * 2  # of a 64 px input
MIDDLE = 3 * 8 + 3  # at (28, 28), with stride 8


def outputs(*detections):
    """Each detection is an anchor, its reach in strides left, up, right and down, and a logit."""
    distances = np.zeros((4, 16, ANCHORS), np.float32)
    logits = np.full((1, ANCHORS), -20, np.float32)
    for anchor, reach, logit in detections:
        distances[range(4), reach, anchor] = 50
        logits[0, anchor] = logit
    return {"distances": distances.reshape(64, ANCHORS), "scores": logits}


def with_mask(raw, cells):
    prototypes = np.where(cells, 5, -5).astype(np.float32)[None]
    return raw | {"coefficients": np.ones((1, ANCHORS), np.float32), "prototypes": prototypes}


def test_a_box_only_detector_gives_its_box_as_the_region():
    (lesion,) = decode(outputs((MIDDLE, (1, 2, 3, 1), 2)), Thresholds())
    assert lesion.box == pytest.approx((20, 12, 52, 36))
    assert np.allclose(lesion.region, [(20, 12), (52, 12), (52, 36), (20, 36)])
    assert lesion.score == pytest.approx(0.881, abs=1e-3)


def test_boxes_end_at_the_edge_of_the_input():
    (lesion,) = decode(outputs((ANCHORS - 1, (1, 0, 5, 5), 2)), Thresholds())
    assert lesion.box == pytest.approx((16, 48, 64, 64))


@pytest.mark.parametrize(("right", "count"), [(3, 1), (4, 2)])
def test_a_weaker_box_is_dropped_above_an_overlap_of_seven_tenths(right, count):
    raw = outputs((MIDDLE, (2, 1, 2, 1), 2), (MIDDLE + 1, (3, 1, right - 1, 1), 1))  # 4/5, 4/6
    lesions = decode(raw, Thresholds())
    assert len(lesions) == count
    assert lesions[0].box == pytest.approx((12, 20, 44, 36))


@pytest.mark.parametrize("thresholds", [Thresholds(score=0.9), Thresholds(min_area_px=257)])
def test_what_falls_short_of_a_threshold_is_left_out(thresholds):
    assert decode(outputs((MIDDLE, (1, 1, 1, 1), 2)), thresholds) == []


def test_the_region_is_the_mask_within_the_box():
    cells = np.zeros((16, 16), bool)
    cells[6:8] = True
    (lesion,) = decode(with_mask(outputs((MIDDLE, (2, 2, 2, 2), 2)), cells), Thresholds())
    wanted = np.zeros((64, 64), bool)
    wanted[24:32, 12:44] = True
    assert (rasterise([lesion.region], (64, 64)) == wanted).all()


@pytest.mark.parametrize(("reach", "filled"), [((2, 2, 2, 2), False), ((0, 0, 0, 0), True)])
def test_a_box_with_no_mask_in_it_is_no_lesion(reach, filled):
    raw = with_mask(outputs((MIDDLE, reach, 2)), np.full((16, 16), filled))
    assert decode(raw, Thresholds()) == []
