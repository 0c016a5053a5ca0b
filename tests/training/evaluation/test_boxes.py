import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.sets import square_mask
from training.evaluation.boxes import average_precision, mask_boxes, match_boxes


def test_a_box_encloses_its_masks_pixels():
    assert mask_boxes(np.array([square_mask()])).tolist() == [[20, 10, 40, 30]]


def test_a_true_box_is_found_once_by_the_higher_score():
    matches = match_boxes([(0, 0, 10, 10), (0, 0, 10, 9)], [0.2, 0.9], [(0, 0, 10, 10)])
    assert matches.hits[0].tolist() == [True, False]
    assert matches.hits[-1].tolist() == [False, True]


def test_a_false_box_ranked_first_halves_the_precision_of_a_loose_hit():
    frame = match_boxes([(0, 0, 10, 10), (20, 20, 30, 30)], [0.5, 0.9], [(0, 0, 10, 8.2)])
    assert average_precision([frame]) == pytest.approx({"map50": 0.5, "map50_95": 0.35})


def test_predicting_nothing_scores_nothing():
    assert average_precision([match_boxes([], [], [(0, 0, 5, 5)])]) == {"map50": 0, "map50_95": 0}


@pytest.mark.parametrize("seed", range(4))
def test_average_precision_is_that_of_pycocotools(seed):
    random = np.random.default_rng(seed)
    frames, labels, results = [], [], []
    for image in range(25):
        true = np.hstack([random.uniform(0, 40, (4, 2)), random.uniform(20, 40, (4, 2))])
        found = true[random.integers(4, size=random.integers(6))]
        found, true = found + random.normal(0, 2, found.shape), true[: random.integers(5)]
        scores = random.random(len(found))
        ours = [np.hstack([x[:, :2], x[:, :2] + x[:, 2:]]) for x in (found, true)]
        frames.append(match_boxes(ours[0], scores, ours[1]))
        common = {"image_id": image, "category_id": 1, "iscrowd": 0, "area": 1}
        labels += [common | {"bbox": list(box)} for box in true]
        results += [
            common | {"bbox": list(b), "score": s} for b, s in zip(found, scores, strict=True)
        ]
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(25)],
        "categories": [{"id": 1}],
        "annotations": [label | {"id": index} for index, label in enumerate(labels, 1)],
    }
    coco.createIndex()
    theirs = COCOeval(coco, coco.loadRes(results), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    expected = {"map50_95": theirs.stats[0], "map50": theirs.stats[1]}
    assert average_precision(frames) == pytest.approx(expected)
