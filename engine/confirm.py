"""Confirming lesions over time: a stenosis is there in every frame, an artefact is not."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from engine.findings import Box, Lesion, Measurement, Outline
from engine.follow import Affine, follow, vessel_map
from engine.key_frame import KeyFrame
from engine.measure import Unmeasurable
from engine.run import Frame, Run

Measure = Callable[[Frame, Box, Outline], Measurement]
"""Measures the lesion with this box and region, or raises Unmeasurable."""

_READINGS = 3
"""Enough frames, the key frame among them, when they all show the lesion."""
_ATTEMPTS = 4
_MAX_REFERENCE_RATIO = 1.35
"""Beyond this, what was measured is another vessel."""
_SCATTER_POINTS = 10
"""DS falls by this much from one frame to the next without the lesion having gone."""


def confirm(
    lesions: Sequence[Lesion],
    run: Run,
    key: KeyFrame,
    key_frame: Frame,
    measure: Measure,
    min_ds_percent: float,
) -> tuple[Lesion, ...]:
    """The lesions with their DS in neighbouring frames, less those gone from most of the frames.

    Only a measurement counts against a lesion. One that cannot be followed or measured stays.
    """
    readings = [
        {key.index: lesion.measurement.ds_percent} if lesion.measurement else {}
        for lesion in lesions
    ]

    def absences(ds: dict[int, float]) -> int:
        gone_below = min(min_ds_percent, ds.get(key.index, 0) - _SCATTER_POINTS)
        return sum(value < gone_below for value in ds.values())

    key_map = None
    for index in key.neighbours[:_ATTEMPTS]:
        unsettled = [
            (lesion, lesion.measurement, ds)
            for lesion, ds in zip(lesions, readings, strict=True)
            if lesion.measurement and (len(ds) < _READINGS or absences(ds))
        ]
        if not unsettled:
            break
        key_map = key_map or vessel_map(key_frame, run.pixel_aspect)
        frame = run.frames[index]
        frame_map = vessel_map(frame, run.pixel_aspect)
        for lesion, in_key_frame, ds in unsettled:
            warp = follow(key_map, frame_map, lesion.box)
            again = None if warp is None else _measure_again(lesion, warp, frame, measure)
            if again and _same_vessel(in_key_frame, again):
                ds[index] = again.ds_percent
    return tuple(
        replace(lesion, ds_by_frame=tuple(sorted(ds.items())))
        for lesion, ds in zip(lesions, readings, strict=True)
        if absences(ds) <= len(ds) / 2
    )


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
