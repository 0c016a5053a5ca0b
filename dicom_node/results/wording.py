"""What the results say in words, so that every kind of result says the same."""

from engine.findings import Analysis, Lesion, Method
from engine.findings.run import Calibration, CalibrationMethod

RESEARCH_USE = (
    "Unverified research result. Not a cleared medical device; not for diagnosis or treatment."
)
NO_LESIONS = "No lesion was detected in this run. This does not show that the arteries are normal."
NOT_ANALYSED = "This run was not analysed, so nothing can be said of its arteries."

CALIBRATIONS: dict[CalibrationMethod, str] = {
    "isocentre": "isocentre estimate",
    "geometry": "corrected for the imaging geometry",
    "fiducial": "from an object of known size",
    "header": "as corrected by the modality",
}
METHODS: dict[Method, str] = {
    "profile": "Fit to the grey values across the vessel",
    "skeleton": "Width of the lumen mask along its skeleton",
}


def headline(analysis: Analysis) -> str:
    if analysis.status != "analysed":
        return f"{analysis.status.capitalize()}: {analysis.reason}"
    count = len(analysis.lesions)
    if not count:
        return "No lesion detected"
    found = f"{count} lesion{'s' * (count > 1)}"
    measured = [lesion.measurement.ds_percent for lesion in analysis.lesions if lesion.measurement]
    if not measured:
        return f"{found}, not measured"
    found += f", {'worst ' * (len(measured) > 1)}DS {max(measured):.0f}%"
    return found if len(measured) == count else f"{found}, {count - len(measured)} not measured"


def calibration_text(calibration: Calibration | None) -> str:
    if calibration is None:
        return "Not calibrated: lengths are in pixels"
    sides = dict.fromkeys(f"{mm:.3f}" for mm in (calibration.row_mm, calibration.column_mm))
    return f"{' x '.join(sides)} mm per pixel, {CALIBRATIONS[calibration.method]}"


def sentence(words: str) -> str:
    return words[:1].upper() + words[1:]


def site(lesion: Lesion) -> str:
    artery = sentence(lesion.artery or "coronary artery")
    return f"{artery}, segment {lesion.segment}" if lesion.segment else artery


def length_text(analysis: Analysis, length_px: float, decimals: int = 2) -> str:
    mm = analysis.to_mm(length_px)
    return f"{length_px:.1f} px" if mm is None else f"{mm:.{decimals}f} mm"
