"""Choosing the frames to read: the best-filled beat of a run.

Frames are judged on small maps of their dark ridges, and only against the fullest one. So the grey
scale does not matter, and neither does the number of empty frames before or after the injection.
"""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings.run import Frame, Run
from engine.images import thumbnail

Map = NDArray[np.float32]

MOST_READ = 9
"""More frames steady a DS little further, since those of one beat share their faults."""
_WELL_FILLED = 0.75
"""The share of the fullest frame's vessel area that a frame needs."""
_MAP_PX = 128
_USUAL_FRAME_MS = 1000 / 15
_PLAUSIBLE_FRAME_MS = (1000 / 60, 1000 / 7.5)
"""Slower runs are read as if at this rate, or too few of their frames would be."""
_SURVEY_MS = 400
"""An injection lasts longer than this."""
_BEAT_MS = 1200
"""One beat at 50 a minute."""


@dataclass(frozen=True)
class Beat:
    key: int
    """A full, sharp frame near end-diastole. Places in the others are related to it."""
    read: tuple[int, ...]
    """The frames that are searched and measured, in order. The key frame is among them."""
    followed: tuple[int, ...]
    """Those and the frames between them, close enough in time to follow the motion."""

    @classmethod
    def of_one(cls, index: int) -> "Beat":
        return cls(index, (index,), (index,))


def choose_beat(run: Run, pool: Executor) -> Beat:
    count = len(run.frames)
    if count == 1:
        return Beat.of_one(0)
    frame_ms = float(np.clip(run.frame_ms or _USUAL_FRAME_MS, *_PLAUSIBLE_FRAME_MS))
    ridges = _Ridges(run, pool)
    fullest = ridges.find_fullest(round(_SURVEY_MS / frame_ms))
    # Frames closer in time than this show the same thing.
    step = max(round(_USUAL_FRAME_MS / frame_ms), 1)
    length = round(_BEAT_MS / frame_ms / step)
    around = [n for n in range(fullest % step, count, step) if abs(n - fullest) < length * step]
    ridges.add(around)
    vessels = {n: ridges.vessels(n, fullest) for n in around}
    filling = np.array([vessel.mean() for vessel in vessels.values()])
    if not filling.any():
        return Beat.of_one(count // 2)
    filling /= filling.max()
    span = _fullest_span(filling, length)
    followed = np.array(around)[span]
    filled = followed[filling[span] >= _WELL_FILLED]
    merit = 0.5 * filling[span][filling[span] >= _WELL_FILLED]
    merit += _rest([vessels[n] for n in filled], filled, run.r_waves, frame_ms)
    # Movement smears a vessel, which lowers its ridge.
    sharpness = np.array([np.quantile(ridges.maps[n], 0.98) for n in filled])
    key = int(filled[np.argmax(merit + 0.15 * sharpness / (sharpness.max() or 1))])
    read = filled[np.linspace(0, len(filled) - 1, min(MOST_READ, len(filled))).round().astype(int)]
    read[np.abs(read - key).argmin()] = key
    return Beat(key, tuple(read.tolist()), tuple(followed.tolist()))


class _Ridges:
    """The ridge maps of the frames decoded so far."""

    def __init__(self, run: Run, pool: Executor) -> None:
        self._frames, self._pool = run.frames, pool
        self.maps: dict[int, Map] = {}
        self._area: dict[int, float] = {}

    def add(self, indices: Iterable[int]) -> None:
        new = sorted({int(n) for n in indices if 0 <= n < len(self._frames)} - self.maps.keys())
        maps = self._pool.map(lambda index: _ridges(self._frames[index]), new)
        for index, ridges in zip(new, maps, strict=True):
            # The root keeps a dense catheter or sinus from outweighing a tree.
            self.maps[index], self._area[index] = ridges, float(np.sqrt(ridges).mean())

    def find_fullest(self, stride: int) -> int:
        """Samples the run, and then reads every frame near a sample that is nearly the fullest."""
        self.add([*range(0, len(self._frames), stride), len(self._frames) - 1])
        most, least = max(self._area.values()), min(self._area.values())
        full = [n for n, area in self._area.items() if area >= most - 0.3 * (most - least)]
        self.add(n + offset for n in full for offset in range(1 - stride, stride))
        return max(sorted(self._area), key=self._area.__getitem__)

    def vessels(self, index: int, fullest: int) -> Map:
        """From 0 to 1, saturating at half the strength of the fullest frame's strong ridges."""
        strong = float(np.quantile(self.maps[fullest], 0.98)) or float(self.maps[fullest].max())
        return np.clip(self.maps[index] * (2 / (strong or 1)), 0, 1)


def _fullest_span(filling: NDArray[np.floating], length: int) -> slice:
    """At most `length` frames around the fullest, which begin and end well filled."""
    peak, filled = int(filling.argmax()), np.flatnonzero(filling >= _WELL_FILLED)
    gain = np.cumsum([0, *np.maximum(filling - _WELL_FILLED, 0)])
    first, last = max(
        ((a, b) for a in filled[filled <= peak] for b in filled[filled >= peak] if b - a < length),
        key=lambda ends: gain[ends[1] + 1] - gain[ends[0]],
    )
    return slice(first, last + 1)


def _rest(
    vessels: list[Map], indices: NDArray[np.int_], r_waves: tuple[int, ...], frame_ms: float
) -> NDArray[np.float64]:
    """How near each frame is to end-diastole."""
    if r_waves:
        after_ms = (indices[:, None] - np.array(r_waves)) * frame_ms
        # The heart rests before an R wave and contracts soon after it.
        return 0.2 * np.exp(-((after_ms / np.where(after_ms > 0, 60, 150)) ** 2)).max(axis=1)
    # The tree spreads widest when the ventricles are full.
    spread = np.array([_spread(vessel) for vessel in vessels])
    return 0.5 * spread / (spread.max() or 1)


def _spread(vessels: Map) -> float:
    """The root mean square distance of the vessels from their centre."""
    moments = cv2.moments(vessels)
    return math.sqrt(max(moments["mu20"] + moments["mu02"], 0) / (moments["m00"] or 1))


def _ridges(frame: Frame) -> Map:
    """How much each place looks like the middle of a dark line."""
    small = cv2.GaussianBlur(thumbnail(frame, _MAP_PX, _MAP_PX), (0, 0), 0.8)
    x, y, xx, yy, xy = (
        cast(Map, cv2.Sobel(small, -1, *order))
        for order in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    # The Hessian's eigenvalues are mean +- split: on a line one is 0 and the other twice the mean.
    mean, split = (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
    # The dark side of an edge curves like a line, but it also slopes.
    ridges = 2 * np.minimum(mean, split) - 0.15 * cv2.magnitude(x, y)
    # Most of a frame holds no line, so this is what noise gives, as in an underexposed frame.
    ridges -= 2.5 * np.median(split[::2, ::2])
    # The collimator's edges lie in the margin.
    return np.maximum(ridges[6:-6, 6:-6], 0)
