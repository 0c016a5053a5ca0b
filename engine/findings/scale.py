"""Whether a pixel's size can be true, and the size that follows from a person's known object."""

from dataclasses import replace
from typing import Literal

from engine.errors import RequestError
from engine.findings.record import Record, Ruler
from engine.findings.run import PLAUSIBLE_PIXEL_MM, Calibration

PLAUSIBLE_ARTERY_MM = (0.8, 7.0)
"""A healthy stretch, from a branch too fine to measure to a very large left main or vein graft."""
SHORTEST_LENGTH_PX = 15
"""A hand is off by half a pixel at each end, which is 5% of this."""


def misfit(record: Record) -> str | None:
    """The arteries themselves are the last check of a pixel size."""
    measured = [x.measurement for x in (*record.lesions, *record.left_out) if x.measurement]
    widest_mm = record.to_mm(max(x.reference_px for x in measured)) if measured else None
    low, high = PLAUSIBLE_ARTERY_MM
    if widest_mm is None or low <= widest_mm <= high:
        return None
    return f"makes the artery too {'narrow' if widest_mm < low else 'wide'} to be true"


def from_object(
    record: Record, ruler: Ruler, size_mm: float, method: Literal["catheter", "length"]
) -> Calibration:
    """The `ruler` spans the object. Raises RequestError for a scale that cannot be right."""
    length_px = ruler.length_px(record.pixel_aspect)
    if method == "length" and length_px < SHORTEST_LENGTH_PX:
        raise RequestError(f"A known length must span {SHORTEST_LENGTH_PX} pixels or more.")
    column_mm, (low, high) = round(size_mm / length_px, 6), PLAUSIBLE_PIXEL_MM
    if not low <= column_mm <= high:
        raise RequestError(f"That makes a pixel {column_mm:.3f} mm wide, not {low} to {high} mm.")
    calibration = Calibration(column_mm * record.pixel_aspect, column_mm, method, size_mm)
    if doubt := misfit(replace(record, calibration=calibration)):
        raise RequestError(f"That size {doubt}.")
    return calibration
