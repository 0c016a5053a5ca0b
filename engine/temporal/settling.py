"""One DS for a narrowing, from every frame's own.

The pooled curve says where the throat is. Its depth is better taken frame by frame: no alignment
is exact, and the mean of dips that lie a little apart is shallower than any of them.
"""

from dataclasses import dataclass, replace

import numpy as np

from engine.measure.curves import Values
from engine.measure.narrowing import Narrowing, find_narrowing
from engine.measure.sections import PER_CALIBRE
from engine.temporal.pooling import Pool

_THROAT_REACH = 0.5 * PER_CALIBRE
"""A frame's own throat is sought this near the pooled one. Further off it would find noise."""
_TRIMMED = 0.23
"""The share of frames that is set aside at each extreme: two of nine."""
_SHARED_SCATTER = 0.5
"""Frames of one beat share their faults, so each counts as this much of an independent one."""
_LEAST_ERROR_POINTS = 2.5
"""What remains on simulated lesions in hard places, however many frames are read."""
_HIDDEN_POINTS = 8.0
"""A branch that leaves at the throat can hide this much of a simulated lesion, in every frame."""


@dataclass(frozen=True)
class Settled:
    narrowing: Narrowing
    """Along the pooled reading."""
    by_frame: dict[int, Narrowing]
    """Along each frame's own reading."""
    is_at_fork: bool = False

    @property
    def ds_percent(self) -> dict[int, float]:
        return {n: 100 * float(x.loss[x.throat]) for n, x in self.by_frame.items()}

    @property
    def ds_interval(self) -> tuple[float, float] | None:
        values = np.array(list(self.ds_percent.values()))
        if len(values) < 3:
            return None
        error = values.std(ddof=1) / np.sqrt(_SHARED_SCATTER * len(values))
        reach = 1.645 * float(np.hypot(error, _LEAST_ERROR_POINTS))
        ds = 100 * float(self.narrowing.loss[self.narrowing.throat])
        return round(max(ds - reach, 0), 1), round(
            min(ds + reach + _HIDDEN_POINTS * self.is_at_fork, 100), 1
        )


def settle(pooled: Pool, rough: Narrowing) -> Settled:
    throat = rough.throat
    tracks = {n: track for n, track in pooled.tracks.items() if track.shared[throat]}
    if len(tracks) == 1:
        return Settled(rough, {pooled.host: rough})
    by_frame = {}
    for index, track in tracks.items():
        near = np.abs(np.arange(len(track.reading.centre)) - track.at[throat]) <= _THROAT_REACH
        by_frame[index] = find_narrowing(replace(track.reading, in_lesion=near), follow_out=False)
    own = by_frame.values()
    loss = _trimmed_mean(np.array([x.loss[x.throat] for x in own]))
    at_throat = _trimmed_mean(np.array([x.reference[x.throat] for x in own]))

    references = [track.of(by_frame[n].reference) for n, track in tracks.items()]
    reference = np.average(references, 0, [track.shared + 1e-6 for track in tracks.values()])
    if pooled.reading.runs_downstream:
        reference = np.minimum.accumulate(reference)
    reference *= at_throat / reference[throat]
    diameter = _with_mld(rough, at_throat * (1 - loss))
    beside = np.abs(np.arange(len(diameter)) - throat) <= _THROAT_REACH
    is_at_fork = bool(pooled.reading.clear[beside].min() < 0.5)
    return Settled(Narrowing(diameter, reference, throat), by_frame, is_at_fork)


def _with_mld(rough: Narrowing, mld: float) -> Values:
    """The curve, drawn to this diameter at its throat and unchanged a calibre away."""
    away = (np.arange(len(rough.diameter)) - rough.throat) / _THROAT_REACH
    diameter = rough.diameter + (mld - rough.diameter[rough.throat]) * np.exp(-0.5 * away**2)
    bottom = rough.stretch(0.8)
    diameter[bottom] = np.maximum(diameter[bottom], mld)
    return np.maximum(diameter, 0)


def _trimmed_mean(values: Values) -> float:
    cut = int(_TRIMMED * len(values))
    return float(np.sort(values)[cut : len(values) - cut].mean())
