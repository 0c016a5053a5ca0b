"""Following the arteries through a beat, by optical flow from each frame to the next.

Maps are square, with the frame in the top left as in a network's input. A place on one is a complex
number, column + i row, that is whole at a cell's centre.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings.run import Frame
from engine.images import MAP_PX, Map, fitted_size, read_map, thumbnail
from engine.measure.curves import Points
from engine.temporal.beat import Beat

Field = NDArray[np.complex64]

_GRID = (np.arange(MAP_PX) + 1j * np.arange(MAP_PX)[:, None]).astype(np.complex64)
_INVERSE_ROUNDS = 8


@dataclass(frozen=True)
class Motion:
    shifts: Mapping[int, Field]
    """For each frame that is read: how far each place of the key frame has moved in it."""

    @classmethod
    def still(cls, index: int) -> "Motion":
        return cls({index: np.zeros_like(_GRID)})

    def from_key(self, places: Points, index: int) -> Points:
        return places + _read_field(self.shifts[index], places)

    def to_key(self, places: Points, index: int) -> Points:
        guess = places
        for _ in range(_INVERSE_ROUNDS):
            guess = guess + 0.7 * (places - self.from_key(guess, index))
        return guess

    def mean_in_key(self, maps: Mapping[int, Map]) -> Map:
        """The mean of several frames' maps, each moved to where the key frame has its places."""
        moved = [read_map(maps[index], _GRID + self.shifts[index]) for index in maps]
        return np.mean(moved, axis=0, dtype=np.float32)


def follow(frames: Sequence[Frame], beat: Beat, pixel_aspect: float, pool: Executor) -> Motion:
    shifts = dict(Motion.still(beat.key).shifts)
    if len(beat.read) > 1:
        drawn = pool.map(lambda index: _vessel_map(frames[index], pixel_aspect), beat.followed)
        maps = dict(zip(beat.followed, drawn, strict=True))
        at = beat.followed.index(beat.key)
        steps = [*pairwise(beat.followed[at:]), *pairwise(beat.followed[at::-1])]
        flows = pool.map(lambda step: _flow(maps[step[0]], maps[step[1]]), steps)
        for (near, far), flow in zip(steps, flows, strict=True):
            shifts[far] = shifts[near] + _read_field(flow, _GRID + shifts[near])
    return Motion({index: shifts[index] for index in beat.read})


def _read_field(field: Field, places: Points) -> Field:
    pairs = read_map(field.view(np.float32).reshape(*field.shape, 2), places)
    return np.ascontiguousarray(pairs).view(np.complex64)[..., 0]


def _vessel_map(frame: Frame, pixel_aspect: float) -> NDArray[np.uint8]:
    """A frame's thin dark structures alone, since the diaphragm and lungs move their own way."""
    width, height = fitted_size(frame.shape, MAP_PX, pixel_aspect)
    small = cv2.GaussianBlur(thumbnail(frame, width, height), (0, 0), 0.8)
    dark = cast(Map, cv2.morphologyEx(small, cv2.MORPH_BLACKHAT, np.ones((13, 13), np.uint8)))
    floor, strong = np.quantile(dark[::3, ::3], [0.5, 0.98]).tolist()
    image = np.zeros((MAP_PX, MAP_PX), np.uint8)
    # Saturating keeps a dense catheter or wire from outweighing the arteries.
    image[:height, :width] = 255 * np.tanh(np.maximum(dark - floor, 0) / max(strong - floor, 1e-9))
    return image


def _flow(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> Field:
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    # Of the settings tried, these least often lost the boxed lesions of Kemerovo's training runs.
    solver.setFinestScale(2)
    solver.setPatchSize(8)
    solver.setPatchStride(2)
    solver.setUseMeanNormalization(False)
    solver.setVariationalRefinementIterations(3)
    flow = solver.calc(one, other, None)  # type: ignore[call-overload]
    return flow.view(np.complex64)[..., 0]
