"""When a run was taken, and from which angles (PS3.3 C.8.7.5.1)."""

from datetime import datetime

from pydicom import Dataset
from pydicom.valuerep import DT

from dicom_node.reading.header import functional_group, number, numbers
from engine.findings.view import Angles, View

AXES = ("PositionerPrimaryAngle", "PositionerSecondaryAngle")
STILL_DEGREES = 2.0
"""A positioner that moves less than this during a run is standing."""
MAX_FRAMES = 10_000


def view_of(header: Dataset) -> View:
    series, instance = (
        int(value)
        if (value := number(header, keyword)) is not None and abs(value) < 2**31
        else None
        for keyword in ("SeriesNumber", "InstanceNumber")
    )
    plane = next((p for p in "AB" if f"BIPLANE {p}" in str(header.get("ImageType"))), None)
    angles = _angles(header)
    axes = [[angle for angle in axis if angle is not None] for axis in zip(*angles, strict=True)]
    moves = not angles or any(axis and max(axis) - min(axis) >= STILL_DEGREES for axis in axes)
    uid = str(header.get("SOPInstanceUID") or "")
    return View(
        uid, series, instance, plane, _started(header), moves, angles if moves else angles[:1]
    )


def run_label(header: Dataset, frame_index: int | None = None) -> str:
    """Names a run within its study, such as "S3 I1 RAO 30 CAU 20"."""
    return view_of(header).label(frame_index)


def _angles(header: Dataset) -> tuple[Angles, ...]:
    """Of each frame. None where the positioner moves, and the header does not say how."""

    def stated(frame_index: int) -> Angles:
        positioner = functional_group(header, "PositionerPositionSequence", frame_index)
        primary, secondary = (number(positioner, axis) for axis in AXES)
        return _plausible(primary), _plausible(secondary)

    count = min(max(int(number(header, "NumberOfFrames") or 1), 1), MAX_FRAMES)
    if "PerFrameFunctionalGroupsSequence" in header:
        return tuple(map(stated, range(count)))
    if header.get("PositionerMotion") != "DYNAMIC" or count == 1:
        return (stated(0),)
    axes = []
    for axis, first in zip(AXES, stated(0), strict=True):
        offsets = _offsets(numbers(header, f"{axis}Increment"), count)
        axes.append([_plausible(first + x) for x in offsets] if first is not None else [])
    if not any(axes):
        return ()
    return tuple(zip(*(axis or [None] * count for axis in axes), strict=True))


def _offsets(increments: tuple[float, ...], count: int) -> tuple[float, ...]:
    """From the first frame's angle. One increment is the step from each frame to the next."""
    if len(increments) == 1:
        return tuple(increments[0] * index for index in range(count))
    # A vector should hold offsets. One that stays small while its sum grows may hold steps.
    may_be_steps = increments and max(map(abs, increments)) < 5 < abs(sum(increments))
    return increments if len(increments) == count and not may_be_steps else ()


def _plausible(angle: float | None) -> float | None:
    return round(angle, 2) if angle is not None and abs(angle) <= 360 else None


def _started(header: Dataset) -> datetime | None:
    for keywords in (
        ("AcquisitionDateTime",),
        ("AcquisitionDate", "AcquisitionTime"),
        ("ContentDate", "ContentTime"),
    ):
        text = "".join(str(header.get(keyword) or "") for keyword in keywords)[:14]
        if len(text) >= 12 and text.isdigit():
            try:
                return datetime.fromisoformat(DT(text).isoformat())
            except ValueError:
                continue
    return None
