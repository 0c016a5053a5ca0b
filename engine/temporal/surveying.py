"""Surveying no more of a beat's frames than it takes. Neighbours get much the same maps."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from engine.inference.survey import Survey
from engine.temporal.beat import Beat

FIRST_SURVEYED = 3
"""If none of these has a suspect place, the run is clear."""
MOST_SURVEYED = 5
WELL_FILLED = 0.8
"""The share of the greatest area of named vessels that a frame needs."""


def survey_beat(
    beat: Beat, survey: Callable[[Sequence[int]], Iterable[Survey]], suspect_peak: float
) -> tuple[Beat, dict[int, Survey]]:
    """The well-filled part of the beat, and the surveys of some of its frames and its key."""
    surveys: dict[int, Survey] = {}

    def survey_up_to(count: int, beat: Beat) -> None:
        chosen = _spread(beat, [n for n in surveys if n in beat.read], count)
        new = [index for index in chosen if index not in surveys]
        surveys.update(zip(new, survey(new), strict=True))

    count = FIRST_SURVEYED
    survey_up_to(count, beat)
    if any(x.lesion.max() >= suspect_peak for x in surveys.values()):
        count = MOST_SURVEYED
        survey_up_to(count, beat)
    beat = _well_filled(beat, surveys)
    survey_up_to(count, beat)
    return beat, {index: surveys[index] for index in beat.read if index in surveys}


def _spread(beat: Beat, chosen: list[int], count: int) -> list[int]:
    """Those and the key frame, and then each time the frame that is furthest from them."""
    chosen = list(dict.fromkeys([beat.key, *chosen]))
    while len(chosen) < min(count, len(beat.read)):
        chosen.append(max(beat.read, key=lambda index: min(abs(index - n) for n in chosen)))
    return chosen


def _well_filled(beat: Beat, surveys: Mapping[int, Survey]) -> Beat:
    """Without the frames in which the arteries are still filling, or already washing out."""
    surveyed = sorted(surveys)
    areas = [float(surveys[index].vessel.sum()) for index in surveyed]
    full = sorted(areas)[-2:][0]
    read = tuple(n for n in beat.read if np.interp(n, surveyed, areas) >= WELL_FILLED * full)
    key = min(read, key=lambda index: abs(index - beat.key))
    return Beat(key, read, tuple(n for n in beat.followed if read[0] <= n <= read[-1]))
