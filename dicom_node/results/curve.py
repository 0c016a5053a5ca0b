"""What every drawing of a diameter curve shares."""

import math
from dataclasses import dataclass

from engine.findings import Measurement
from engine.findings.run import Calibration


def ticks(end: float, most: int) -> list[float]:
    """At most so many round values from zero, short of `end`."""
    power = 10.0 ** math.floor(math.log10(end / most))
    step = next(k * power for k in (1, 2, 5, 10) if k * power * most >= end)
    return [step * index for index in range(math.ceil(end / step))]


@dataclass(frozen=True)
class Plot:
    """For SVG, with y downwards."""

    diameter: str
    reference: str
    span: tuple[float, float]
    mld: tuple[float, float]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plot(measurement: Measurement, calibration: Calibration | None, size: tuple[int, int]) -> Plot:
    """Without a calibration the ticks are in pixels."""
    curve, unit = measurement.curve, calibration.column_mm if calibration else 1
    along = curve.position_px
    length_px = max(along[-1] - along[0], 1)
    top_px = 1.12 * max(*curve.diameter_px, *curve.reference_px, 1)

    def x(position_px: float) -> float:
        return round((position_px - along[0]) / length_px * size[0], 1)

    def y(diameter_px: float) -> float:
        return round((1 - diameter_px / top_px) * size[1], 1)

    def line(values: tuple[float, ...]) -> str:
        return " ".join(f"{x(at)},{y(value)}" for at, value in zip(along, values, strict=True))

    return Plot(
        line(curve.diameter_px),
        line(curve.reference_px),
        (x(curve.lesion_span_px[0]), x(curve.lesion_span_px[1])),
        (x(curve.mld_position_px), y(measurement.mld_px)),
        [(x(along[0] + tick / unit), f"{tick:g}") for tick in ticks(length_px * unit, 7)],
        [(y(tick / unit), f"{tick:g}") for tick in ticks(top_px * unit, 5)],
    )
