"""The search for a bundle's thresholds by pixel F1, through the engine's own decoding."""

from collections.abc import Iterable, Sequence

import numpy as np

from engine.findings.shapes import box_outline
from engine.images import Letterbox
from engine.inference.bundle import Architecture, Thresholds
from engine.inference.outputs import Outputs
from engine.inference.proposers import propose
from training.data import Sample
from training.data.raster import rasterise
from training.evaluation.masks import pixel_f1
from training.tasks.task import Validation

Seen = Iterable[tuple[Sample, Letterbox, Outputs]]


def best_by_pixel_f1(
    architecture: Architecture,
    frames: Seen,
    masks: Sequence[float],
    scores: Sequence[float],
    min_area_px: float = 0,
) -> Validation:
    """The mean over frames at the best pair of thresholds. Boxes are compared with boxes."""

    def f1s(sample: Sample, view: Letterbox, outputs: Outputs, mask: float) -> list[float]:
        least = Thresholds(mask=mask, score=min(scores), min_area_px=min_area_px)
        lesions = propose(architecture, outputs, least, view)
        true = np.logical_or.reduce(sample.lesion_masks())
        found = np.zeros_like(true)
        by_count = [pixel_f1(found, true)]
        for lesion in lesions:
            outline = box_outline(lesion.box) if sample.boxes_only else lesion.region
            found |= rasterise([outline], sample.shape)
            by_count.append(pixel_f1(found, true))
        return [by_count[sum(x.score >= score for x in lesions)] for score in scores]

    f1 = np.mean([[f1s(*frame, mask) for mask in masks] for frame in frames], axis=0)
    row, column = np.unravel_index(f1.argmax(), f1.shape)
    best = Thresholds(mask=masks[row], score=scores[column], min_area_px=min_area_px)
    return Validation(float(f1.max()), best)
