"""Calibration and timing from the header (PS3.3 10.7, C.8.7.5 and C.8.19.6.9)."""

import math
import statistics
from itertools import pairwise

from pydicom import Dataset
from pydicom.valuerep import DT

from dicom_node.reading.header import functional_group, number, numbers
from dicom_node.reading.support import ENHANCED_XA
from engine.findings.run import PLAUSIBLE_PIXEL_MM, Calibration, CalibrationMethod

MAX_MAGNIFICATION = 4.0
MAX_PIXEL_ASPECT = 4.0
PLAUSIBLE_FRAME_MS = (1.0, 60_000.0)
STATED_METHODS: dict[str, CalibrationMethod] = {"FIDUCIAL": "fiducial", "GEOMETRY": "geometry"}

Spacing = tuple[float, float]


def calibration(header: Dataset, frame_index: int = 0) -> Calibration | None:
    """The first rule that applies. With none, lengths stay in pixels."""
    projection = functional_group(header, "ProjectionPixelCalibrationSequence", frame_index)
    if at_object := _spacing(projection, "ObjectPixelSpacingInCenterOfBeam"):
        return Calibration(*at_object, "geometry")

    detector = _detector_spacing(header, frame_index)
    geometry = functional_group(header, "XRayGeometrySequence", frame_index)
    to_detector = number(geometry, "DistanceSourceToDetector")
    magnification = _ratio(to_detector, number(geometry, "DistanceSourceToIsocenter"))
    if header.SOPClassUID == ENHANCED_XA and detector and magnification:
        return _at_isocentre(detector, magnification)

    if stated := _spacing(header, "PixelSpacing"):
        if method := STATED_METHODS.get(str(header.get("PixelSpacingCalibrationType"))):
            return Calibration(*stated, method)
        # Alone, PixelSpacing may as well be the detector's. The tolerance allows for rounding.
        uncorrected = detector or _spacing(header, "NominalScannedPixelSpacing")
        if uncorrected and not all(
            math.isclose(a, b, rel_tol=0.02) for a, b in zip(stated, uncorrected, strict=True)
        ):
            return Calibration(*stated, "header")

    magnification = (
        _ratio(number(header, "EstimatedRadiographicMagnificationFactor"), 1)
        or _ratio(to_detector, number(header, "DistanceSourceToPatient"))
        or magnification
    )
    return _at_isocentre(detector, magnification) if detector and magnification else None


def _at_isocentre(detector: Spacing, magnification: float) -> Calibration:
    row_mm, column_mm = (round(side / magnification, 6) for side in detector)
    return Calibration(row_mm, column_mm, "isocentre")


def _ratio(to_detector: float | None, to_patient: float | None) -> float | None:
    """A magnification of 1 would put the heart on the detector: it is a placeholder."""
    if not to_detector or not to_patient:
        return None
    ratio = to_detector / to_patient
    return ratio if 1 < ratio <= MAX_MAGNIFICATION else None


def _spacing(dataset: Dataset, keyword: str) -> Spacing | None:
    values = numbers(dataset, keyword)
    low, high = PLAUSIBLE_PIXEL_MM
    plausible = _are_pixel_sides(values) and all(low <= value <= high for value in values)
    return (values[0], values[1]) if plausible else None


def _are_pixel_sides(sides: tuple[float, ...]) -> bool:
    return len(sides) == 2 and 0 < max(sides) <= MAX_PIXEL_ASPECT * min(sides)


def _detector_spacing(header: Dataset, frame_index: int = 0) -> Spacing | None:
    properties = functional_group(header, "FramePixelDataPropertiesSequence", frame_index)
    return _spacing(properties, "ImagerPixelSpacing")


def pixel_aspect(header: Dataset) -> float:
    """A pixel's height over its width."""
    known = calibration(header)
    for sides in (
        (known.row_mm, known.column_mm) if known else None,
        _detector_spacing(header),
        _spacing(header, "PixelSpacing"),
        _spacing(header, "NominalScannedPixelSpacing"),
        numbers(header, "PixelAspectRatio"),
    ):
        if sides and _are_pixel_sides(sides):
            return sides[0] / sides[1]
    return 1.0


def frame_ms(header: Dataset) -> float | None:
    steps = numbers(header, "FrameTimeVector")[1:] or _acquisition_steps_ms(header)
    rate = number(header, "CineRate") or number(header, "RecommendedDisplayFrameRate")
    stated = number(header, "FrameTime"), statistics.median(steps or [0]), rate and 1000 / rate
    low, high = PLAUSIBLE_FRAME_MS
    return next((ms for ms in stated if ms and low <= ms <= high), None)


def _acquisition_steps_ms(header: Dataset) -> tuple[float, ...]:
    frames = range(min(len(header.get("PerFrameFunctionalGroupsSequence") or ()), 8))
    contents = [functional_group(header, "FrameContentSequence", index) for index in frames]
    try:
        times = [DT(str(content.FrameAcquisitionDateTime)) for content in contents]
        return tuple((b - a).total_seconds() * 1000 for a, b in pairwise(times))
    except (AttributeError, TypeError, ValueError):
        return ()


def r_waves(header: Dataset, frame_count: int) -> tuple[int, ...]:
    pointers = numbers(header, "RWavePointer")
    return tuple(sorted({int(frame) - 1 for frame in pointers if 1 <= frame <= frame_count}))
