"""Where to look: the places that the survey suspects through a beat, not in one frame of it."""

from collections.abc import Iterable

import cv2
import numpy as np

from engine.findings import Lesion, Proposal
from engine.findings.shapes import box_around
from engine.images import MAP_PX, letterbox, outline
from engine.inference.bundle import Thresholds
from engine.inference.proposers import dense, in_source, propose
from engine.temporal.film import Film
from engine.temporal.reporting import least_score

OVER_A_BEAT = 0.6
"""A mean over frames is lower and smoother than one frame's map, so this share of the bundle's
thresholds applies to it."""
_LEAST_LIMB_CELLS = 30
"""A calibre or two of a side branch."""


def is_clear(film: Film, thresholds: Thresholds) -> bool:
    """Whether no place could be certain enough, however the arteries move."""
    peaks = [survey.lesion.max() for survey in film.surveys.values()]
    return bool(np.mean(peaks) < least_score(film, thresholds))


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
    return _likely(film, thresholds, in_source(dense.hills(mean, lowered), view))


def other_limbs(
    film: Film, thresholds: Thresholds, suspect: Proposal, lesion: Lesion
) -> tuple[Proposal, ...]:
    """A suspect at a fork covers both limbs, and its lesion was measured along only one."""
    if not lesion.measurement or film.surveys[film.key].detected is not None:
        return ()
    course = film.to_key(film.points(lesion.measurement.centreline), lesion.frame_index)
    places = film.inside(suspect.region)
    away = np.abs(places[:, None] - film.places(course[::3])).min(axis=1)
    off = places[away > lesion.measurement.reference_px / film.cell_px]
    if len(off) < _LEAST_LIMB_CELLS:
        return ()
    cells = np.zeros((MAP_PX, MAP_PX), np.uint8)
    cells[tuple(np.round([off.imag, off.real]).astype(int).clip(0, MAP_PX - 1))] = 1
    solid = cv2.morphologyEx(cells, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    count, labels = cv2.connectedComponents(solid)
    limbs = (np.asarray(labels == label, np.uint8) for label in range(1, count))
    regions = [
        film.outline(np.array(outline(limb)) @ [1, 1j] * film.cell_px)
        for limb in limbs
        if limb.sum() >= _LEAST_LIMB_CELLS
    ]
    return _likely(film, thresholds, [Proposal(box_around(x), suspect.score, x) for x in regions])


def _likely(film: Film, thresholds: Thresholds, places: Iterable[Proposal]) -> tuple[Proposal, ...]:
    """Measuring is the costly part, and what is less likely than these would not be reported."""
    needed = least_score(film, thresholds)
    return tuple(x for x in places if film.certainty(film.covered_by(x)) >= needed)
