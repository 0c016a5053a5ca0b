"""Validation scores, through the engine's own decoding, and the thresholds that score best."""

import numpy as np

from engine.inference.bundle import Thresholds
from engine.inference.proposers import propose
from training.evaluation.boxes import average_precision, mask_boxes, match_boxes
from training.tasks.task import Validation
from training.tasks.thresholds import Seen, best_by_pixel_f1

_SCORES = (np.arange(1, 19) / 20).tolist()
_MASKS = (0.35, 0.5)


def box_fitness(frames: Seen) -> Validation:
    """ODySSeI's fitness. The threshold is the one with the best F1 of boxes at IoU 0.5."""
    matches = []
    for sample, view, outputs in frames:
        lesions = propose("yolo", outputs, Thresholds(score=0.001), view)
        boxes, scores = [x.box for x in lesions], [x.score for x in lesions]
        matches.append(match_boxes(boxes, scores, mask_boxes(sample.lesion_masks())))
    sure = np.concatenate([x.scores for x in matches]) >= np.array(_SCORES)[:, None]
    hits = np.concatenate([x.hits[0] for x in matches])
    f1 = 2 * (sure & hits).sum(1) / (sure.sum(1) + sum(x.wanted for x in matches)).clip(1)
    precision = average_precision(matches)
    fitness = 0.9 * precision["map50_95"] + 0.1 * precision["map50"]
    return Validation(fitness, Thresholds(score=_SCORES[f1.argmax()]))


def mask_f1(frames: Seen) -> Validation:
    """Pixel F1, as the mean over frames, at the best pair of thresholds."""
    return best_by_pixel_f1("yolo", frames, _MASKS, _SCORES)
