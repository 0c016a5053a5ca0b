"""Whether a narrowing's figures can be trusted. Lengths are in sections."""

import numpy as np

from engine.findings.reasons import Refusal
from engine.measure.curves import run_around
from engine.measure.narrowing import Narrowing
from engine.measure.reading import Reading
from engine.measure.sections import PER_CALIBRE

MILD_LOSS = 0.25
"""Losing less of the diameter than this, a stretch is not plainly diseased."""
STEP_LOSS = 0.3
"""A narrowing deeper than this must be seen to widen again, halfway at least, on both sides."""
TIGHTEST_LOSS = 0.92
"""A lumen narrower still cannot be told from none."""
WIDEST_BRIDGE = 0.8 * PER_CALIBRE
"""The longest hidden stretch over which the diameter is interpolated."""
LEAST_CONTRAST_TO_NOISE = 3.5
"""Below this, healthy simulated vessels begin to read as diseased."""


def reason_to_refuse(reading: Reading, narrowing: Narrowing) -> Refusal | None:
    if reading.contrast_to_noise < LEAST_CONTRAST_TO_NOISE:
        return "too noisy" if reading.contrast_to_noise > 1.5 else "no vessel"
    return (
        _cut_short(reading, narrowing)
        or _interrupted(reading, narrowing)
        or _overlapped(reading, narrowing)
        or _without_reference(reading, narrowing)
    )


def _cut_short(reading: Reading, narrowing: Narrowing) -> Refusal | None:
    """The narrowest point may lie where the vessel cannot be followed."""
    throat = narrowing.throat
    narrowed, last = narrowing.stretch(0.75), len(reading.centre) - 1
    is_diseased = narrowing.loss[throat] > MILD_LOSS
    reaches = narrowed.start == 0, narrowed.stop > last
    for end, kind, reached in zip((0, last), reading.ends, reaches, strict=True):
        if np.abs(np.flatnonzero(reading.in_lesion) - end).min() > 1.5 * PER_CALIBRE:
            continue
        if kind == "image edge" and reached and narrowing.loss[throat] > MILD_LOSS / 2:
            return "image edge"
        if kind == "open" and (reading.in_lesion[end] or (reached and is_diseased)):
            return "gap"
    return None


def _interrupted(reading: Reading, narrowing: Narrowing) -> Refusal | None:
    throat = narrowing.throat
    near = slice(max(throat - 2, 0), throat + 3)
    unseen = reading.mask_width[near].min() < 0.05 * narrowing.reference[throat]
    no_shadow = narrowing.diameter[throat] < 2.5 * np.median(reading.error[near])
    if narrowing.loss[throat] > TIGHTEST_LOSS or (unseen and no_shadow):
        return "gap"
    return None


def _overlapped(reading: Reading, narrowing: Narrowing) -> Refusal | None:
    throat = narrowing.throat
    swollen = reading.mask_width > 1.5 * narrowing.reference
    if np.mean((reading.clear * ~swollen)[reading.in_lesion]) < 0.3:
        return "overlap"
    # Under a crossing vessel the lumen may be narrower than beside it, or a whole lesion may hide.
    hidden = (reading.crossed > 0.5) | swollen
    suspects = list(range(max(throat - 3, 0), min(throat + 4, len(hidden))))
    widest = WIDEST_BRIDGE
    if narrowing.loss[throat] < MILD_LOSS:
        widest *= 0.75
        suspects.append(int(np.median(np.flatnonzero(reading.in_lesion))))
    for index in suspects:
        if hidden[index]:
            run = run_around(hidden, index)
            if run.stop - run.start > widest:
                return "overlap"
    return None


def _without_reference(reading: Reading, narrowing: Narrowing) -> Refusal | None:
    healthy = reading.clear @ (np.abs(narrowing.loss) < 0.12)
    if healthy < 1.2 * PER_CALIBRE:
        return "no reference"
    # A vessel that stays as narrow as its throat may be a smaller one, held to its parent's size.
    loss, throat = narrowing.loss, narrowing.throat
    for side in (loss[:throat][::-1], loss[throat:]):
        beyond = side[2 * PER_CALIBRE :]
        if (
            loss[throat] > STEP_LOSS
            and len(beyond) > PER_CALIBRE
            and beyond.min() > loss[throat] / 2
        ):
            return "no reference"
    return None
