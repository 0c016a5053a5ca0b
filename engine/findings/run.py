"""What the engine is given: one run's frames, timing and calibration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
from numpy.typing import NDArray

Frame = NDArray[np.float32]
"""Rows by columns of grey values from 0 to 1, as displayed: contrast medium is dark."""

CalibrationMethod = Literal[
    "isocentre", "geometry", "fiducial", "header", "given", "catheter", "length"
]
MM_PER_FRENCH = 1 / 3
PLAUSIBLE_PIXEL_MM = (0.04, 0.9)
"""From 2,048 pixels across 8 cm to a matrix too coarse for an artery. 1 mm is a placeholder."""
KEPT_BYTES = 128 << 20


@dataclass(frozen=True)
class Calibration:
    """The size of a pixel at the heart, and how that is known."""

    row_mm: float
    column_mm: float
    method: CalibrationMethod
    object_mm: float | None = None
    """The size that a person gave for the catheter, or for the length that they drew."""

    def __post_init__(self) -> None:
        if not (0 < self.row_mm < math.inf and 0 < self.column_mm < math.inf):
            raise ValueError("A pixel's size must be a positive number of millimetres.")

    @classmethod
    def given(cls, pixel_mm: float | Sequence[float | str]) -> "Calibration":
        """From a person's one number, or a height and a width. Raises ValueError."""
        low, high = PLAUSIBLE_PIXEL_MM
        try:
            row_mm, column_mm = np.broadcast_to(np.asarray(pixel_mm, float), 2).tolist()
        except (TypeError, ValueError):
            row_mm = column_mm = math.nan
        if not (low <= row_mm <= high and low <= column_mm <= high):
            raise ValueError(
                "A pixel's size must be one number, or a height and a width, "
                f"from {low} to {high} mm at the heart, not {pixel_mm!r}."
            )
        return cls(row_mm, column_mm, "given")


@dataclass(frozen=True)
class Run:
    frames: Sequence[Frame]
    """May decode on each access, from several threads at once; the engine keeps only a few."""
    frame_ms: float | None = None
    r_waves: tuple[int, ...] = ()
    """0-based indices of the frames at which an R wave peaks."""
    calibration: Calibration | None = None
    pixel_aspect: float = 1.0
    """A pixel's height over its width, which can be known without a calibration."""

    def __post_init__(self) -> None:
        if not len(self.frames):
            raise ValueError("A run needs at least one frame.")
        if self.frame_ms is not None and not 0 < self.frame_ms < math.inf:
            raise ValueError("frame_ms must be a positive number: the time between two frames.")
        if not 0 < self.pixel_aspect < math.inf:
            raise ValueError("pixel_aspect must be a positive number: a pixel's height over width.")


class LazyFrames(Sequence[Frame]):
    def __init__(self, count: int, decode: Callable[[int], Frame], keep: bool = False) -> None:
        """With `keep`, the frames that were last asked for stay in memory, up to `KEPT_BYTES`."""
        self._indices = range(count)
        self._decode = decode
        self._keep = keep
        self._kept: dict[int, Frame] = {}

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Frame]: ...
    def __getitem__(self, index: int | slice) -> Frame | Sequence[Frame]:
        if isinstance(index, slice):
            chosen = self._indices[index]
            return LazyFrames(len(chosen), lambda position: self._decode(chosen[position]))
        index = self._indices[index]
        frame = self._kept.pop(index, None)
        frame = self._decode(index) if frame is None else frame
        if self._keep:
            self._kept[index] = frame
            for oldest in list(self._kept)[: -max(KEPT_BYTES // frame.nbytes, 1)]:
                self._kept.pop(oldest, None)
        return frame
