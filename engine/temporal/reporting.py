"""Which of the lesions that were examined go into the result."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.findings import Lesion, Proposal, severity
from engine.findings.reasons import Refusal
from engine.findings.shapes import box_around
from engine.inference.bundle import Thresholds
from engine.temporal.film import Film

NO_LESION: tuple[Refusal, ...] = ("no vessel", "catheter")
DENSITY_MARGIN = 8
"""In points of DS. Density also varies where a vessel turns along the rays."""
PEAK_MARGIN = 0.15
"""Over a beat, a lesion's peak must exceed the bundle's least score, which is a mean, by this."""
_DOUBT_BY_DS = (30, 40), (0.2, 0.0)
"""A mild narrowing needs more certainty. The slope is a logistic fit on Kemerovo's training set."""
_MOST_NEEDED = 0.95
SURE_SCORE = 0.75
"""An occlusion this certain outweighs the survey's verdict that no artery is filled."""


def least_score(film: Film, thresholds: Thresholds) -> float:
    """The certainty that a lesion needs. One frame's suspects have met the bundle's already."""
    if len(film.frames) == 1:
        return 0
    if film.surveys[film.key].detected is None:
        return min(thresholds.score + PEAK_MARGIN, _MOST_NEEDED)
    # A detector's box has one score throughout, so it need only be there in half the frames.
    return thresholds.score / 2


def reported(
    found: Sequence[Sequence[Lesion]], least: float, min_ds_percent: float
) -> tuple[tuple[Lesion, ...], tuple[Lesion, ...]]:
    """The lesions, worst first, and the narrowings that are milder than the least DS."""

    def is_mild(lesion: Lesion) -> bool:
        return 0 <= _narrowing_percent(lesion) < min_ds_percent

    kept: list[Lesion] = []
    credible = [x for lesions in found for x in lesions if _is_credible(x, least)]
    for lesion in sorted(credible, key=is_mild):
        if not any(_same_place(lesion, other) for other in kept):
            kept.append(lesion)
    kept.sort(key=severity, reverse=True)
    return tuple(x for x in kept if not is_mild(x)), tuple(filter(is_mild, kept))


def is_sure_occlusion(lesion: Lesion) -> bool:
    """A balloon on its wire also looks like a stump, but not in every frame."""
    is_unanimous = all(x.reason == "gap" for x in lesion.observations)
    return lesion.kind == "possible occlusion" and lesion.score >= SURE_SCORE and is_unanimous


def as_proposed(lesions: list[Lesion], suspect: Proposal) -> list[Lesion]:
    """In a single frame, a lesion keeps the network's own outline of it."""
    first, *others = sorted(lesions, key=severity, reverse=True)
    box = box_around([suspect.box[:2], suspect.box[2:], first.point])
    return [replace(first, box=box, score=suspect.score, region=suspect.region), *others]


def _narrowing_percent(lesion: Lesion) -> float:
    """Its DS or, for a lumen that is wide but plainly pale, that of a round one of its area."""
    area = lesion.measurement and lesion.measurement.densitometric_area_stenosis_percent
    by_density = 100 * (1 - math.sqrt(1 - area / 100)) - DENSITY_MARGIN if area else -math.inf
    return max(severity(lesion), by_density)


def _is_credible(lesion: Lesion, least: float) -> bool:
    needed = least + np.interp(lesion.ds_percent or 100, *_DOUBT_BY_DS)
    return lesion.reason not in NO_LESION and lesion.score >= min(needed, _MOST_NEEDED)


def _same_place(one: Lesion, other: Lesion) -> bool:
    if not (one.measurement and other.measurement):
        return False
    points = {x.frame_index: x.point for x in one.observations if x.ds_percent is not None}
    gaps = [
        math.dist(points[x.frame_index], x.point)
        for x in other.observations
        if x.ds_percent is not None and x.frame_index in points
    ]
    gap = np.median(gaps) if gaps else math.dist(one.point, other.point)
    return bool(gap < min(one.measurement.reference_px, other.measurement.reference_px))
