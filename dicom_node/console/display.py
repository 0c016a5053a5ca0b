"""How values read on a page."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import lru_cache

from dicom_node.results import curve
from dicom_node.terminal import counted
from engine.findings import Analysis, Measurement, Outline, Point, wording
from engine.findings.record import USUAL_MIN_DS_PERCENT
from engine.findings.run import Calibration
from storage.schema import Row, now

KIND_NAMES = {
    "seg": "Segmentation",
    "sr": "Structured report",
    "sr_3d": "Structured report (3D)",
    "picture": "Picture",
    "presentation": "Presentation state",
    "key_image": "Key image",
    "pdf": "PDF",
}
DELIVERED_NAMES = {
    **KIND_NAMES,
    **{f"study_{kind}": f"{name} of the study" for kind, name in KIND_NAMES.items()},
    "shared_picture": KIND_NAMES["picture"],
    "study": "The study's report, which follows its last run",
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
    "in its study's report": "",
    "not sent": "",
}
PLOT_WIDTH, PLOT_HEIGHT = 400, 110


def clock(at: datetime | None) -> str:
    return at.astimezone().strftime("%Y-%m-%d %H:%M:%S") if at else ""


def ago(at: datetime) -> str:
    seconds = (now() - at).total_seconds()
    for unit, size_s in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size_s:
            return f"{counted(int(seconds // size_s), unit)} ago"
    return "just now"


def is_empty_box(job: Row) -> bool:
    """A box is the visitor's guess, so without a figure or an occlusion it is no finding."""
    return bool(job.box) and job.worst_ds_percent is None and not job.occlusion_count


def is_healthy_box(job: Row) -> bool:
    """As `wording.is_healthy_box`, from a list's columns."""
    ds_percent = job.worst_ds_percent
    return bool(job.box) and ds_percent is not None and ds_percent < USUAL_MIN_DS_PERCENT


def numbers(analysis: Analysis) -> dict[str, int]:
    """By id. A healthy vessel in a box is no lesion, so it has none."""
    lesions = () if wording.is_healthy_box(analysis) else analysis.lesions
    return {lesion.id: number for number, lesion in enumerate(lesions, 1)}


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
    return _points(tuple(outline))


# Of the lesions on a page, a drag changes only one.
@lru_cache(128)
def _points(outline: Outline) -> str:
    return " ".join(f"{x},{y}" for x, y in outline)


@lru_cache(16)
def plot(measurement: Measurement, calibration: Calibration | None) -> curve.Plot:
    return curve.plot(measurement, calibration, (PLOT_WIDTH, PLOT_HEIGHT))
