"""The diameters of one stretch of vessel in one frame."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from engine.findings.shapes import Outline, Point

Method = Literal["profile", "skeleton"]
"""Our fit to the grey values across the vessel, or the ODySSeI paper's rule on the mask."""


@dataclass(frozen=True)
class DiameterCurve:
    """Samples along the measured centreline, healthy ends included."""

    position_px: tuple[float, ...]
    diameter_px: tuple[float, ...]
    reference_px: tuple[float, ...]
    mld_position_px: float
    lesion_span_px: tuple[float, float]

    def __post_init__(self) -> None:
        if not 2 <= len(self.position_px) == len(self.diameter_px) == len(self.reference_px):
            raise ValueError("A curve needs a diameter and a reference at two or more positions.")


@dataclass(frozen=True)
class Measurement:
    method: Method
    mld_px: float
    reference_px: float
    length_px: float
    mld_line: tuple[Point, Point] = field(repr=False)
    lumen: Outline = field(repr=False)
    """One wall at each of the curve's positions, and then the other wall backwards."""
    curve: DiameterCurve = field(repr=False)
    proximal_reference_px: float | None = None
    distal_reference_px: float | None = None
    """The reference at each end of the lesion. With them, the curve runs downstream."""
    densitometric_area_stenosis_percent: float | None = None
    """From the depth of the shadow, so it holds for a lumen of any shape."""
    anchors_px: tuple[float, float] | None = None
    """The two positions whose diameters give the reference, where a person chose them."""

    def __post_init__(self) -> None:
        if not (0 <= self.mld_px <= self.reference_px < math.inf and self.reference_px > 0):
            raise ValueError("The MLD must lie between zero and the reference diameter.")
        if len(self.lumen) != 2 * len(self.curve.position_px):
            raise ValueError("The lumen needs both walls at each of the curve's positions.")

    @property
    def mld_point(self) -> Point:
        return _between(*self.mld_line)

    @property
    def centreline(self) -> tuple[Point, ...]:
        count = len(self.lumen) // 2
        return tuple(map(_between, self.lumen[:count], self.lumen[::-1]))

    @property
    def end_references_px(self) -> tuple[float, float]:
        """The reference at the lesion's two ends, whether or not the direction of flow is known."""
        curve = self.curve
        first, last = np.interp(
            curve.lesion_span_px, curve.position_px, curve.reference_px
        ).tolist()
        return self.proximal_reference_px or first, self.distal_reference_px or last

    @property
    def ds_percent(self) -> float:
        return round(100 * (1 - self.mld_px / self.reference_px), 2)

    @property
    def area_stenosis_percent(self) -> float:
        """Assumes round cross-sections."""
        return round(100 * (1 - (self.mld_px / self.reference_px) ** 2), 2)


def _between(one: Point, other: Point) -> Point:
    return (one[0] + other[0]) / 2, (one[1] + other[1]) / 2
