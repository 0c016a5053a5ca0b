"""What the engine is given: one run's frames, timing and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Frame = NDArray[np.float32]
"""Rows by columns of grey values from 0 to 1, as displayed: contrast medium is dark."""

CalibrationMethod = Literal["isocentre", "geometry", "fiducial", "header"]


@dataclass(frozen=True)
class Calibration:
    """The size of a pixel at the heart, and how that is known."""

    row_mm: float
    column_mm: float
    method: CalibrationMethod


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
