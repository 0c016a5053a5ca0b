"""What the results say in words, so that every kind of result says the same."""

from collections.abc import Sequence

from engine.findings.lesion import Lesion
from engine.findings.measurement import Measurement, Method
from engine.findings.reasons import CAUSES, REFUSALS
from engine.findings.record import Record
from engine.findings.run import Calibration, CalibrationMethod

RESEARCH_USE = (
    "Unverified research result. Not a cleared medical device; not for diagnosis or treatment."
)
NO_LESIONS = "No lesion was detected in this run. This does not show that the arteries are normal."
PERSONS_BOX = "Place chosen by a person"
NOT_ANALYSED = "This run was not analysed, so nothing can be said of its arteries."

CALIBRATIONS: dict[CalibrationMethod, str] = {
    "isocentre": "estimated from the imaging geometry",
    "geometry": "corrected for the imaging geometry",
    "fiducial": "from an object of known size",
    "header": "as corrected by the modality",
    "given": "as given by the user",
}
METHODS: dict[Method, str] = {
    "profile": "Fit to the grey values across the vessel",
    "skeleton": "Width of the lumen mask along its skeleton",
}


def headline(record: Record) -> str:
    if record.status != "analysed":
        return f"{record.status.capitalize()}: {why_not_analysed(record)}"
    hidden = record.hidden_stenoses
    if not (hidden and record.settings):
        return _found(record.lesions)
    milder = f"{len(hidden)} under {record.settings.min_ds_percent:g}% left out"
    if record.lesions:
        return f"{_found(record.lesions)}; {milder}"
    return f"{_found(hidden)}; {milder}"


def _found(lesions: Sequence[Lesion]) -> str:
    if not lesions:
        return "No lesion detected"
    if [lesion.reason for lesion in lesions] == ["no vessel"]:
        return "No vessel to measure"
    measured = [lesion.measurement.ds_percent for lesion in lesions if lesion.measurement]
    occluded = sum(lesion.kind == "possible occlusion" for lesion in lesions)
    others = len(lesions) - occluded
    parts = [counted(others, "other lesion" if occluded else "lesion")]
    if measured:
        parts.append(f"{'worst ' * (len(measured) > 1)}DS {max(measured):.0f}%")
    if len(measured) < others:
        parts.append(f"{others - len(measured)} not measured" if measured else "not measured")
    if not occluded:
        return ", ".join(parts)
    lead = "Possible occlusion" if occluded == 1 else counted(occluded, "possible occlusion")
    return f"{lead}; {', '.join(parts)}" if others else lead


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def why_not_analysed(record: Record) -> str | None:
    return record.reason and (record.detail or CAUSES[record.reason])


def why_not_measured(lesion: Lesion) -> str | None:
    return lesion.reason and REFUSALS[lesion.reason]


def no_number(lesion: Lesion) -> str:
    """What stands in place of the figures of a lesion that has none."""
    return lesion.kind if lesion.kind == "possible occlusion" else "not measured"


def caveat(record: Record) -> str:
    """What it means that an analysed run has no lesions to show."""
    if record.hidden_stenoses:
        return f"{headline(record)}, as the setting min_ds_percent asks."
    return NO_LESIONS


def threshold_text(record: Record) -> str | None:
    settings = record.settings
    if settings is None or settings.box:
        return None
    return f"Narrowings under {settings.min_ds_percent:g}% DS are not reported"


def calibration_text(calibration: Calibration | None) -> str:
    if calibration is None:
        return "Not calibrated: lengths are in pixels"
    sides = dict.fromkeys(f"{mm:.3f}" for mm in (calibration.row_mm, calibration.column_mm))
    return f"{' x '.join(sides)} mm per pixel, {CALIBRATIONS[calibration.method]}"


def sentence(words: str) -> str:
    return words[:1].upper() + words[1:]


def site(lesion: Lesion) -> str:
    return sentence(lesion.site or "coronary artery")


def length_text(record: Record, length_px: float, decimals: int = 2) -> str:
    mm = record.to_mm(length_px)
    return f"{length_px:.1f} px" if mm is None else f"{mm:.{decimals}f} mm"


def lengths(record: Record, measurement: Measurement) -> tuple[str, str, str]:
    """The MLD, the reference diameter and the lesion's length."""
    return (
        length_text(record, measurement.mld_px),
        length_text(record, measurement.reference_px),
        length_text(record, measurement.length_px, decimals=1),
    )


def further_figures(record: Record, lesion: Lesion) -> list[tuple[str, str]]:
    """Names and values of what is known besides DS and the three lengths."""
    if not (measured := lesion.measurement):
        return []
    ends = measured.proximal_reference_px, measured.distal_reference_px
    by_density = measured.densitometric_area_stenosis_percent
    figures = (
        ("DS interval", interval_text(lesion)),
        ("Proximal reference", ends[0] and length_text(record, ends[0])),
        ("Distal reference", ends[1] and length_text(record, ends[1])),
        ("Area stenosis, if round", f"{measured.area_stenosis_percent:.0f}%"),
        ("Area stenosis, by density", by_density is not None and f"{by_density:.0f}%"),
    )
    return [(name, str(value)) for name, value in figures if value]


def interval_text(lesion: Lesion) -> str | None:
    return "{:.0f} to {:.0f}%".format(*lesion.ds_interval) if lesion.ds_interval else None
