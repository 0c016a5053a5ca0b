"""How values read on a page, and the geometry of the diameter curve."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from engine.findings import wording
from engine.findings.run import Calibration
from storage.schema import now

KIND_NAMES = {
    "seg": "Segmentation",
    "sr": "Structured report",
    "sr_3d": "Structured report (3D)",
    "picture": "Picture",
    "presentation": "Presentation state",
    "key_image": "Key image",
}
FILE_NAMES = {
    "seg.dcm": "SEG",
    "key_image.dcm": "Key image",
    "sr.dcm": "SR",
    "sr_3d.dcm": "SR (3D)",
    "presentation.dcm": "Presentation",
    "picture.png": "Picture",
    "result.json": "JSON",
}
ORIGINS = {
    "received": "Received",
    "backfill": "Backfill",
    "upload": "Upload",
    "reanalysis": "Re-analysis",
    "measure": "Measurement",
}
PLOT_WIDTH, PLOT_HEIGHT = 400, 110


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def visible(value: object) -> object:
    """Control characters, such as those that reverse the text after them, are shown as marks."""
    if type(value) is not str or value.isprintable():
        return "" if value is None else value
    return "".join(c if c.isprintable() or c.isspace() else "\ufffd" for c in value)


def person(name: str) -> str:
    family, _, rest = name.strip("=").partition("=")[0].partition("^")
    return ", ".join(filter(None, (family, " ".join(rest.replace("^", " ").split()))))


def study_date(text: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)


def clock(at: datetime | None) -> str:
    return at.astimezone().strftime("%Y-%m-%d %H:%M:%S") if at else ""


def ago(at: datetime) -> str:
    seconds = (now() - at).total_seconds()
    for unit, size_s in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size_s:
            return f"{counted(int(seconds // size_s), unit)} ago"
    return "just now"


def grade(ds_percent: float) -> str:
    """Follows the figure as shown, so that two lesions of "70%" never differ in colour."""
    shown = round(ds_percent)
    return "severe" if shown >= 70 else "moderate" if shown >= 50 else "mild"


def calibration_text(result: dict[str, Any]) -> str:
    if not result["mm_per_pixel"]:
        return wording.calibration_text(None)
    row_mm, column_mm = result["mm_per_pixel"]
    return wording.calibration_text(Calibration(row_mm, column_mm, result["calibration"]))


def points(outline: list[list[float]]) -> str:
    return " ".join(f"{x},{y}" for x, y in outline)


@dataclass(frozen=True)
class Plot:
    """A diameter curve in a space of PLOT_WIDTH by PLOT_HEIGHT, with y downwards."""

    diameter: str
    reference: str
    span: tuple[float, float]
    mld: tuple[float, float]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plot(lesion: dict[str, Any], mm_per_pixel: list[float] | None) -> Plot:
    curve, unit = lesion["curve"], mm_per_pixel[1] if mm_per_pixel else 1
    along = curve["position_px"]
    length_px = max(along[-1] - along[0], 1)
    top_px = 1.12 * max(*curve["diameter_px"], *curve["reference_px"], 1)

    def x(position_px: float) -> float:
        return round((position_px - along[0]) / length_px * PLOT_WIDTH, 1)

    def y(diameter_px: float) -> float:
        return round((1 - diameter_px / top_px) * PLOT_HEIGHT, 1)

    def line(values: list[float]) -> str:
        return points([[x(at), y(value)] for at, value in zip(along, values, strict=True)])

    return Plot(
        line(curve["diameter_px"]),
        line(curve["reference_px"]),
        (x(curve["lesion_span_px"][0]), x(curve["lesion_span_px"][1])),
        (x(curve["mld_position_px"]), y(lesion["mld_px"])),
        [(x(along[0] + tick / unit), f"{tick:g}") for tick in _ticks(length_px * unit, 7)],
        [(y(tick / unit), f"{tick:g}") for tick in _ticks(top_px * unit, 5)],
    )


def _ticks(end: float, at_most: int) -> list[float]:
    power = 10 ** math.floor(math.log10(end / at_most))
    step = next(power * factor for factor in (1, 2, 5, 10) if end / (power * factor) <= at_most)
    return [step * index for index in range(int(end / step) + 1)]
