"""Where to look: the places that the survey suspects through a beat, not in one frame of it."""

import numpy as np

from engine.findings import Proposal
from engine.images import MAP_PX, letterbox
from engine.inference.bundle import Thresholds
from engine.inference.proposers import dense, in_source, propose
from engine.temporal.film import Film
from engine.temporal.reporting import TIGHT_ALLOWANCE, least_score

OVER_A_BEAT = 0.6
"""A mean over frames is lower and smoother than one frame's map, so this share of the bundle's
thresholds applies to it."""


def is_clear(film: Film, thresholds: Thresholds) -> bool:
    """Whether no place could be certain enough, however the arteries move."""
    peaks = [survey.lesion.max() for survey in film.surveys.values()]
    return bool(np.mean(peaks) < least_score(film, thresholds) - TIGHT_ALLOWANCE)


def suspects(film: Film, thresholds: Thresholds) -> tuple[Proposal, ...]:
    """In the key frame, surest first."""
    key = film.surveys[film.key]
    if len(film.frames) == 1:
        found = key.detected
        return propose("dense", key.outputs, thresholds, key.view) if found is None else found
    mean = film.motion.mean_in_key({index: x.lesion for index, x in film.surveys.items()})
    least = OVER_A_BEAT * (thresholds.mask if key.detected is None else thresholds.score)
    lowered = thresholds.model_copy(update={"mask": least, "score": OVER_A_BEAT * thresholds.score})
    view = letterbox(film.frames[film.key], 2 * MAP_PX, film.pixel_aspect)
    hills = in_source(dense.hills(mean, lowered), view)
    # Measuring is the costly part, and what is this unlikely would not be reported.
    needed = least_score(film, thresholds) - TIGHT_ALLOWANCE
    return tuple(x for x in hills if film.certainty(film.covered_by(x)) >= needed)
