"""What the engine gives back.

Coordinates are (x, y) in the source image, with (0, 0) at the top left corner of the first pixel.
Lengths in `_px` count pixel widths, so they stay true in any direction when pixels are not square.
"""

from dataclasses import dataclass
from typing import Literal

from engine.findings.run import Calibration

Point = tuple[float, float]
Outline = tuple[Point, ...]
"""A polygon whose last point joins its first without repeating it."""
Box = tuple[float, float, float, float]
"""x0, y0, x1, y1."""

Method = Literal["profile", "skeleton"]
"""Our fit to the grey values across the vessel, or the ODySSeI paper's rule on the mask."""
Artery = Literal["left main", "LAD", "circumflex", "RCA"]
Status = Literal["analysed", "skipped", "failed"]


@dataclass(frozen=True)
class DiameterCurve:
    """Samples along the measured centreline, healthy ends included."""

    position_px: tuple[float, ...]
    diameter_px: tuple[float, ...]
    reference_px: tuple[float, ...]
    mld_position_px: float
    lesion_span_px: tuple[float, float]


@dataclass(frozen=True)
class Measurement:
    method: Method
    mld_px: float
    reference_px: float
    length_px: float
    mld_line: tuple[Point, Point]
    lumen: Outline
    centreline: tuple[Point, ...]
    curve: DiameterCurve

    @property
    def mld_point(self) -> Point:
        (x0, y0), (x1, y1) = self.mld_line
        return (x0 + x1) / 2, (y0 + y1) / 2

    @property
    def ds_percent(self) -> float:
        return 100 * (1 - self.mld_px / self.reference_px)

    @property
    def area_stenosis_percent(self) -> float:
        """Assumes round cross-sections."""
        return 100 * (1 - (self.mld_px / self.reference_px) ** 2)


@dataclass(frozen=True)
class Lesion:
    box: Box
    score: float
    region: Outline
    """The diseased stretch at about the healthy vessel's width; it does not follow the lumen."""
    measurement: Measurement | None = None
    unmeasured_reason: str | None = None
    """Set exactly when there is no measurement."""
    artery: Artery | None = None
    segment: str | None = None
    """The SYNTAX segment's number, such as "6" or "12a"."""
    ds_by_frame: tuple[tuple[int, float], ...] = ()
    """The 0-based frames, the key frame among them, in which it was measured, each with its DS."""

    @property
    def ds_spread(self) -> float | None:
        """The range of DS over the frames in which it was measured, in points."""
        values = [ds for _, ds in self.ds_by_frame]
        return max(values) - min(values) if len(values) > 1 else None


@dataclass(frozen=True)
class Analysis:
    status: Status
    reason: str | None = None
    """Why the run was skipped or failed."""
    key_index: int | None = None
    """0-based; DICOM and result.json count from 1."""
    lesions: tuple[Lesion, ...] = ()
    """Worst first; those without a measurement last."""
    calibration: Calibration | None = None
    model: str | None = None
    """The bundle's name and version."""

    def to_mm(self, length_px: float) -> float | None:
        return length_px * self.calibration.column_mm if self.calibration else None
