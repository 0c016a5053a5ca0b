"""Calibration and timing from the header (PS3.3 10.7, C.8.7.5 and C.8.19.6.9)."""

import math
import statistics
from itertools import pairwise

from pydicom import Dataset
from pydicom.valuerep import DT

from dicom_node.reading.header import functional_group, number, numbers
from dicom_node.reading.support import ENHANCED_XA
from engine.findings.run import PLAUSIBLE_PIXEL_MM, Calibration, CalibrationMethod

MAX_MAGNIFICATION = 2.5
"""A detector stands at most 1.3 m from the source, and a heart over 0.5 m."""
MAX_FIELD_MM = 360.0
"""The side of the largest detectors, 43 cm, at the least magnification of a heart, 1.2."""
ROUNDING = 0.02
MAX_PIXEL_ASPECT = 4.0
PLAUSIBLE_FRAME_MS = (1.0, 60_000.0)
STATED_METHODS: dict[str, CalibrationMethod] = {"FIDUCIAL": "fiducial", "GEOMETRY": "geometry"}

Spacing = tuple[float, float]


def fits_frame(header: Dataset, scale: Calibration, frame_index: int) -> bool:
    """The table or the detector may move during a run, which only an enhanced object states."""
    if "PerFrameFunctionalGroupsSequence" not in header:
        return True
    own = calibration(header, frame_index)
    return own is not None and math.isclose(own.column_mm, scale.column_mm, rel_tol=ROUNDING)


def calibration(header: Dataset, frame_index: int = 0) -> Calibration | None:
    """The first rule that gives a possible scale. With none, lengths stay in pixels."""
    detector = _detector_spacing(header, frame_index)
    uncorrected = detector or _spacing(header, "NominalScannedPixelSpacing")
    projection = functional_group(header, "ProjectionPixelCalibrationSequence", frame_index)
    at_object = _spacing(projection, "ObjectPixelSpacingInCenterOfBeam")
    if at_object and _is_possible(header, at_object, detector):
        return Calibration(*at_object, "geometry")

    geometry = functional_group(header, "XRayGeometrySequence", frame_index)
    to_detector = number(geometry, "DistanceSourceToDetector")
    magnification = _ratio(to_detector, number(geometry, "DistanceSourceToIsocenter"))
    if header.SOPClassUID == ENHANCED_XA and detector and magnification:
        return _at_isocentre(header, detector, magnification)

    stated = _spacing(header, "PixelSpacing")
    if stated and _is_possible(header, stated, None):
        fits = _is_possible(header, stated, uncorrected)
        if method := STATED_METHODS.get(str(header.get("PixelSpacingCalibrationType"))):
            # Against a calibration, the detector's spacing may be the one that is out of date.
            return Calibration(*stated, method) if fits else None
        # Alone, PixelSpacing may as well be the detector's.
        if uncorrected and fits and uncorrected[0] > (1 + ROUNDING) * stated[0]:
            return Calibration(*stated, "header")

    magnification = (
        _ratio(number(header, "EstimatedRadiographicMagnificationFactor"), 1)
        or _ratio(to_detector, number(header, "DistanceSourceToPatient"))
        or magnification
    )
    return _at_isocentre(header, detector, magnification) if detector and magnification else None


def _is_possible(header: Dataset, at_heart: Spacing, detector: Spacing | None) -> bool:
    """The field fits on a detector, where the heart's shadow is larger than the heart."""
    counts = (number(header, "Rows") or 1, number(header, "Columns") or 1)
    if max(count * side for count, side in zip(counts, at_heart, strict=True)) > MAX_FIELD_MM:
        return False
    if detector is None:
        return min(at_heart) >= PLAUSIBLE_PIXEL_MM[0]
    magnifications = (a / b for a, b in zip(detector, at_heart, strict=True))
    return all(1 - ROUNDING <= ratio <= MAX_MAGNIFICATION for ratio in magnifications)


def states_isocentre(header: Dataset) -> bool:
    """Only Enhanced XA does. The distance to the patient may be to the table, or a guess."""
    geometry = functional_group(header, "XRayGeometrySequence")
    distances = (number(geometry, f"DistanceSourceTo{end}") for end in ("Detector", "Isocenter"))
    return header.SOPClassUID == ENHANCED_XA and bool(_ratio(*distances))


def _at_isocentre(header: Dataset, detector: Spacing, magnification: float) -> Calibration | None:
    row_mm, column_mm = (round(side / magnification, 6) for side in detector)
    possible = _is_possible(header, (row_mm, column_mm), None)
    return Calibration(row_mm, column_mm, "isocentre") if possible else None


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
