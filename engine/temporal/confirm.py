"""Confirming lesions over time: a stenosis is there in every frame, an artefact is not."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from engine.findings import Box, Lesion, Measurement, Observation, Outline
from engine.findings.run import Frame, Run
from engine.findings.shapes import as_outline
from engine.measure import Unmeasurable
from engine.temporal.follow import Affine, follow, vessel_map
from engine.temporal.key_frame import KeyFrame

Measure = Callable[[Frame, Box, Outline], Measurement]
"""Measures the lesion with this box and region, or raises Unmeasurable."""

_READINGS = 3
"""Enough frames, the key frame among them, when they all show the lesion."""
_ATTEMPTS = 4
_MAX_REFERENCE_RATIO = 1.35
"""Beyond this, what was measured is another vessel."""
_SCATTER_POINTS = 10
"""DS falls by this much from one frame to the next without the lesion having gone."""
_MAX_DISAGREEMENT_POINTS = 25
"""Further than this from the neighbours' median, the key frame's DS cannot be trusted."""


def confirm(
    lesions: Sequence[Lesion],
    run: Run,
    key: KeyFrame,
    key_frame: Frame,
    measure: Measure,
    min_ds_percent: float,
) -> tuple[Lesion, ...]:
    """Drop lesions gone from most frames, and withhold numbers that the other frames contradict.

    Only a measurement counts against a lesion. One that cannot be followed or measured stays.
    """
    read = read_neighbours(lesions, run, key, key_frame, measure, min_ds_percent)
    return tuple(
        replace(lesion, measurement=None, reason="inconsistent", ds_spread=None)
        if _contradicted(lesion, key.index)
        else lesion
        for lesion in read
        if _absences(lesion, min_ds_percent) <= len(lesion.observations) / 2
    )


def read_neighbours(
    lesions: Sequence[Lesion],
    run: Run,
    key: KeyFrame,
    key_frame: Frame,
    measure: Measure,
    min_ds_percent: float,
) -> list[Lesion]:
    """The lesions with their observations filled in, from more frames where there is doubt."""

    def in_doubt(lesion: Lesion) -> bool:
        return bool(lesion.measurement) and (
            len(lesion.observations) < _READINGS
            or _absences(lesion, min_ds_percent) > 0
            or _contradicted(lesion, key.index)
        )

    read = [_with_reading(lesion, key.index, lesion.measurement) for lesion in lesions]
    key_map = None
    for index in key.neighbours[:_ATTEMPTS]:
        doubtful = [n for n, lesion in enumerate(read) if in_doubt(lesion)]
        if not doubtful:
            break
        key_map = key_map or vessel_map(key_frame, run.pixel_aspect)
        frame = run.frames[index]
        frame_map = vessel_map(frame, run.pixel_aspect)
        for n in doubtful:
            warp = follow(key_map, frame_map, read[n].box)
            again = None if warp is None else _measure_again(read[n], warp, frame, measure)
            read[n] = _with_reading(read[n], index, again)
    return read


def _with_reading(lesion: Lesion, index: int, reading: Measurement | None) -> Lesion:
    if not (reading and lesion.measurement and _same_vessel(lesion.measurement, reading)):
        return lesion
    seen = Observation(index, as_outline([reading.mld_point])[0], reading.ds_percent)
    observations = sorted([*lesion.observations, seen], key=lambda x: x.frame_index)
    values = [x.ds_percent or 0 for x in observations]
    spread = round(max(values) - min(values), 1) if len(values) > 1 else None
    return replace(lesion, observations=tuple(observations), ds_spread=spread)


def _absences(lesion: Lesion, min_ds_percent: float) -> int:
    if not lesion.measurement:
        return 0
    gone_below = min(min_ds_percent, lesion.measurement.ds_percent - _SCATTER_POINTS)
    return sum((x.ds_percent or 0) < gone_below for x in lesion.observations)


def _contradicted(lesion: Lesion, key_index: int) -> bool:
    others = [x.ds_percent or 0 for x in lesion.observations if x.frame_index != key_index]
    # A single other reading is as likely to be the wrong one.
    if not lesion.measurement or len(others) < 2:
        return False
    return abs(lesion.measurement.ds_percent - median(others)) > _MAX_DISAGREEMENT_POINTS


def _measure_again(
    lesion: Lesion, warp: Affine, frame: Frame, measure: Measure
) -> Measurement | None:
    before = np.array(lesion.region)
    after = before @ warp[:2, :2].T + warp[:2, 2]
    growth = [after.min(axis=0) - before.min(axis=0), after.max(axis=0) - before.max(axis=0)]
    corners = np.reshape(lesion.box, (2, 2)) + growth
    size = frame.shape[::-1]
    middle = corners.mean(axis=0)
    if (middle <= 0).any() or (middle >= size).any():
        return None
    x0, y0, x1, y1 = np.clip(corners, 0, size).ravel().tolist()
    try:
        return measure(frame, (x0, y0, x1, y1), tuple((x, y) for x, y in after.tolist()))
    except Unmeasurable:
        return None


def _same_vessel(one: Measurement, other: Measurement) -> bool:
    smaller, larger = sorted([one.reference_px, other.reference_px])
    return larger <= _MAX_REFERENCE_RATIO * smaller
