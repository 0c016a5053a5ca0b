"""Choosing the frame to measure: well filled, sharp, and near end-diastole.

Frames are judged on small maps of their dark ridges, and only against each other, so neither the
grey scale's gain nor its offset matters.
"""

import math
from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings.run import Frame, Run
from engine.images import resize

Map = NDArray[np.float32]

WELL_FILLED = 0.8
"""The share of the run's greatest filling that a frame needs."""
_MAP_PX = 128
_USUAL_FRAME_MS = 1000 / 15
_SURVEY_MS = 400
_SURVEY_FRAMES = (12, 32)
_BEAT_MS = 1000
_NEIGHBOUR_STEPS = 3


@dataclass(frozen=True)
class KeyFrame:
    index: int
    neighbours: tuple[int, ...] = ()
    """Up to six well-filled frames around it, nearest first."""


def choose_key_frame(run: Run, threads: int = 1) -> KeyFrame:
    """Decodes at most 80 frames, however long the run, and holds one per thread."""
    count = len(run.frames)
    if count == 1:
        return KeyFrame(0)
    frame_ms = run.frame_ms or _USUAL_FRAME_MS
    # Frames closer in time than this show the same thing.
    step = min(max(round(_USUAL_FRAME_MS / frame_ms), 1), max(count // _SURVEY_FRAMES[0], 1))
    with ThreadPoolExecutor(threads) as pool:
        seen = _Ridges(run, pool)
        samples = int(np.clip(count * frame_ms / _SURVEY_MS, *_SURVEY_FRAMES))
        seen.add(np.linspace(0, count - 1, samples).round().astype(int).tolist())
        seen.calibrate()

        reach = int(np.clip(_BEAT_MS / 2 / frame_ms / step, _NEIGHBOUR_STEPS, 8))
        gap = math.ceil(count / samples / 2)
        for _ in range(8):
            if gap > reach * step / 2:
                seen.add(seen.fullest() + gap * np.array([-1, 1]))
                gap //= 2

        fullest = seen.fullest()
        seen.add(fullest + step * np.arange(-reach, reach + 1))
        seen.add(sorted(run.r_waves, key=lambda index: abs(index - fullest))[:4])
        key = _best(seen, run.r_waves, frame_ms, step)

        around = [key + step * n * way for n in range(1, _NEIGHBOUR_STEPS + 1) for way in (-1, 1)]
        seen.add(around)
    filling = seen.filling()
    return KeyFrame(key, tuple(n for n in around if filling.get(n, 0) >= WELL_FILLED))


class _Ridges:
    """The ridge maps of the frames decoded so far."""

    def __init__(self, run: Run, pool: Executor) -> None:
        self._frames, self._pool = run.frames, pool
        self._strong = 1.0
        self.ridges: dict[int, Map] = {}

    def add(self, indices: Iterable[int]) -> None:
        new = sorted({int(n) for n in indices if 0 <= n < len(self._frames)} - self.ridges.keys())
        maps = self._pool.map(lambda index: _ridges(self._frames[index]), new)
        self.ridges.update(zip(new, maps, strict=True))

    def calibrate(self) -> None:
        """Learn how strong this run's strongest ridges are."""
        everything = np.stack(list(self.ridges.values()))[:, ::2, ::2]
        self._strong = float(np.quantile(everything, 0.99)) or float(everything.max()) or 1.0

    def vessels(self, index: int) -> Map:
        """From 0 to 1. It saturates so that a dense catheter or sinus cannot outweigh a tree."""
        return np.clip(self.ridges[index] * (2 / self._strong), 0, 1)

    def filling(self) -> dict[int, float]:
        """Each frame's vessel area over that of bones and devices, as a share of the greatest."""
        indices = sorted(self.ridges)
        area = np.array([self.vessels(index).mean() for index in indices])
        # A run may be filled throughout, and then its emptiest frame is no baseline.
        area -= min(area.min(), area.max() / 2)
        return dict(zip(indices, (area / (area.max() or 1)).tolist(), strict=True))

    def fullest(self) -> int:
        filling = self.filling()
        return max(filling, key=filling.__getitem__)


def _best(seen: _Ridges, r_waves: tuple[int, ...], frame_ms: float, step: int) -> int:
    filling = seen.filling()
    indices = np.array([index for index, share in filling.items() if share >= WELL_FILLED])
    if not len(indices):
        return sorted(filling)[len(filling) // 2]
    # At either end of the filled stretch, one end of the tree is empty.
    weights = np.exp(-0.5 * ((indices[:, None] - list(filling)) / (2 * step)) ** 2)
    lasting = weights @ list(filling.values()) / weights.sum(axis=1)
    merit = 0.5 * np.array([filling[index] for index in indices]) + 0.5 * lasting

    # Movement smears a vessel, which lowers its ridge.
    sharpness = np.array([np.quantile(seen.ridges[index], 0.98) for index in indices])
    merit += 0.15 * sharpness / (sharpness.max() or 1)
    if r_waves:
        after_ms = (indices[:, None] - np.array(r_waves)) * frame_ms
        # The heart rests before an R wave and contracts soon after it.
        merit += 0.2 * np.exp(-((after_ms / np.where(after_ms > 0, 60, 150)) ** 2)).max(axis=1)
    else:
        # The tree spreads widest when the ventricles are full.
        spread = np.array([_spread(seen.vessels(index)) for index in indices])
        merit += 0.5 * spread / (spread.max() or 1)
    return int(indices[merit.argmax()])


def _spread(vessels: Map) -> float:
    """The root mean square distance of the vessels from their centre."""
    moments = cv2.moments(vessels)
    return math.sqrt(max(moments["mu20"] + moments["mu02"], 0) / (moments["m00"] or 1))


def _ridges(frame: Frame) -> Map:
    """How much each place looks like the middle of a dark line."""
    small = cv2.GaussianBlur(resize(frame, _MAP_PX, _MAP_PX), (0, 0), 0.8)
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
