from types import SimpleNamespace

import numpy as np
import pytest

from engine.findings import Proposal
from training.data.raster import rasterise, rectangle
from training.evaluation.lesions import SCORE_STEPS, Truth, f1_by_score, score_frame, summarise
from training.evaluation.mld import TrueMld, is_candidate, true_mld

A, B, ELSEWHERE = (0, 0, 10, 10), (20, 0, 30, 10), (0, 20, 10, 30)
TRUE_MLDS_PX = np.linspace(2, 6, 99).tolist()


def lesion(box, score=0.9):
    return Proposal(box, score, tuple(map(tuple, rectangle(*box))))


def truth(*boxes, boxes_only=False):
    masks = np.array([rasterise([rectangle(*box)], (40, 40)) for box in boxes], bool)
    mlds = tuple(TrueMld((box[0] + 5, box[1] + 5), 4) for box in boxes)
    return Truth(masks.reshape(-1, 40, 40), mlds, boxes_only)


def scored(boxes, true, mld_px=None):
    lesions = [lesion(box) for box in boxes]
    return score_frame(lesions, lesions, true, lambda _: mld_px)


def values(frames):
    figures, counts = summarise(frames, TRUE_MLDS_PX)
    return {name: estimate.value for name, estimate in figures.items()}, counts


def test_frames_are_averaged_and_lesions_are_pooled():
    figures, _ = values(
        [scored([A], truth(A)), scored([], truth(A, B)), scored([A, ELSEWHERE], truth(A, B))]
    )
    expected = {
        "pixel_f1": 0.5,
        "polygon_f1": 0.5,
        "box_precision": 2 / 3,
        "box_recall": 2 / 5,
        "image_box_precision": 0.75,
        "image_box_recall": 0.5,
        "map50": 41 / 101,
        "image_map50": (1 + 51 / 101) / 3,
        "mld_f1": 0.5,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_a_tight_box_misses_by_overlap_but_holds_the_mld():
    figures, _ = values([scored([(3, 3, 7, 7)], truth(A))])
    assert (figures["box_recall"], figures["mld_recall"]) == (0, 1)


def test_candidates_are_counted_apart_from_hits():
    figures, counts = values([scored([A, ELSEWHERE], truth(A), mld) for mld in (4, 12, None)])
    assert (counts["mld_hits"], counts["mld_false"], counts["mld_candidates"]) == (3, 3, 1)
    assert figures["mld_precision"] == 0.5
    assert figures["mld_with_candidates_precision"] == pytest.approx(4 / 6)


def test_a_candidate_lies_within_the_middle_95_percent_of_the_true_mlds():
    found = [is_candidate(mld, TRUE_MLDS_PX) for mld in (1, 2.2, 4.01, 5.8, 5.98)]
    assert found == [False, True, True, True, False]


def test_normal_frames_count_false_alarms():
    figures, _ = values([scored([], truth()), scored([A], truth()), scored([A], truth(A))])
    assert figures["normal_frames_marked"] == 0.5
    assert figures["pixel_f1"] == pytest.approx(2 / 3)


def test_box_labels_get_no_mask_figures():
    figures, _ = values([scored([A], truth(A, boxes_only=True))])
    assert figures["map50"] == 1
    assert not any(name.startswith(("pixel", "polygon")) for name in figures)


def test_a_true_mld_is_measured_in_its_label_or_else_the_labels_middle():
    label = rasterise([rectangle(10, 20, 31, 25)], (40, 40))
    inside, outside = (SimpleNamespace(mld_point=(12, y), mld_px=3) for y in (22, 5))
    assert true_mld(label, inside) == TrueMld((12, 22), 3)
    assert true_mld(label, outside) == true_mld(label, None) == TrueMld((20.5, 22.5), None)


def test_the_operating_curve_drops_lesions_as_the_least_score_rises():
    curve = f1_by_score([lesion(A, 0.72), lesion(B, 0.32)], truth(A).masks[0])
    assert np.interp([0.2, 0.5, 0.9], SCORE_STEPS, curve) == pytest.approx([2 / 3, 1, 0])
