"""How values read on a page, and the geometry of the diameter curve."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from dicom_node.results.curve import ticks
from engine.findings import Measurement, Point
from engine.findings.run import Calibration
from storage.schema import Row, now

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
DELIVERY_STYLES = {
    "delivered": "delivered",
    "partly delivered": "held",
    "waiting": "pending",
    "not delivered": "failed",
    "not sent": "",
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


def is_empty_box(job: Row) -> bool:
    """A box is the visitor's guess, so without a figure or an occlusion it is no finding."""
    return bool(job.box) and job.worst_ds_percent is None and not job.occlusion_count


def downloads(names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Files and their labels. Further objects of a kind are numbered: key_image-2.dcm."""
    for first, label in FILE_NAMES.items():
        stem, suffix = first.split(".")
        name, number = first, 1
        while name in names:
            yield name, label if number == 1 else f"{label} {number}"
            number += 1
            name = f"{stem}-{number}.{suffix}"


def points(outline: Iterable[Point]) -> str:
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


def plot(measurement: Measurement, calibration: Calibration | None) -> Plot:
    curve, unit = measurement.curve, calibration.column_mm if calibration else 1
    along = curve.position_px
    length_px = max(along[-1] - along[0], 1)
    top_px = 1.12 * max(*curve.diameter_px, *curve.reference_px, 1)

    def x(position_px: float) -> float:
        return round((position_px - along[0]) / length_px * PLOT_WIDTH, 1)

    def y(diameter_px: float) -> float:
        return round((1 - diameter_px / top_px) * PLOT_HEIGHT, 1)

    def line(values: Iterable[float]) -> str:
        return points(zip(map(x, along), map(y, values), strict=True))

    return Plot(
        line(curve.diameter_px),
        line(curve.reference_px),
        (x(curve.lesion_span_px[0]), x(curve.lesion_span_px[1])),
        (x(curve.mld_position_px), y(measurement.mld_px)),
        [(x(along[0] + tick / unit), f"{tick:g}") for tick in ticks(length_px * unit, 7)],
        [(y(tick / unit), f"{tick:g}") for tick in ticks(top_px * unit, 5)],
    )
