"""What the results say in words, so that every kind of result says the same."""

from collections.abc import Sequence

from engine.findings.lesion import Lesion
from engine.findings.measurement import Measurement, Method
from engine.findings.reasons import CAUSES, REFUSALS
from engine.findings.record import USUAL_MIN_DS_PERCENT, Record, Ruler
from engine.findings.run import MM_PER_FRENCH, Calibration, CalibrationMethod

RESEARCH_USE = (
    "Unverified research result. Not a cleared medical device; not for diagnosis or treatment."
)
SIGNED_RESEARCH_USE = (
    "Signed result of research software. Not a cleared medical device; "
    "not for diagnosis or treatment."
)
NONE_AFTER_REVIEW = "No lesion after review"
ALL_REJECTED = "A person has rejected all that was found."
NO_LESIONS = "No lesion was detected in this run. This does not show that the arteries are normal."
PERSONS_BOX = "Place chosen by a person"
NOT_ANALYSED = "This run was not analysed, so nothing can be said of its arteries."

CALIBRATIONS: dict[CalibrationMethod, str] = {
    "isocentre": "estimated from the imaging geometry",
    "geometry": "corrected for the imaging geometry",
    "fiducial": "from an object of known size",
    "header": "as corrected by the modality",
    "given": "as given by the user",
    "catheter": "by a person, from a {french:.3g} French catheter",
    "length": "by a person, from a known length of {mm:g} mm",
}
METHODS: dict[Method, str] = {
    "profile": "Fit to the grey values across the vessel",
    "skeleton": "Width of the lumen mask along its skeleton",
}


def notice(is_signed: bool) -> str:
    return SIGNED_RESEARCH_USE if is_signed else RESEARCH_USE


def headline(record: Record) -> str:
    if record.status != "analysed":
        return f"{record.status.capitalize()}: {why_not_analysed(record)}"
    hidden = record.hidden_stenoses
    if record.overruled and not (record.lesions or hidden):
        return NONE_AFTER_REVIEW
    if is_healthy_box(record):
        return f"No stenosis in the box: DS {record.lesions[0].ds_percent:.0f}%"
    if not (hidden and record.settings):
        return _found(record.lesions)
    milder = f"{len(hidden)} under {record.settings.min_ds_percent:g}% left out"
    if record.lesions:
        return f"{_found(record.lesions)}; {milder}"
    return f"{_found(hidden)}; {milder}"


def is_healthy_box(record: Record) -> bool:
    """A person's box is measured however mild, which does not make its vessel diseased."""
    figures = [x.ds_percent for x in record.lesions if x.ds_percent is not None]
    return record.is_persons_box and max(figures, default=100) < USUAL_MIN_DS_PERCENT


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
    return ALL_REJECTED if record.overruled else NO_LESIONS


def provenance(record: Record, lesion: Lesion) -> str | None:
    """What a person had to do with it."""
    if not (judged := lesion.review):
        return PERSONS_BOX if record.is_persons_box else None
    words, own = f"{judged.verdict.capitalize()} by a person", judged.software_ds_percent
    differs = own is not None and round(own) != round(lesion.ds_percent or -1)
    return f"{words}; the software read DS {own:.0f}%" if differs else words


def certainty(record: Record, lesion: Lesion) -> float | None:
    return None if record.is_persons_box or lesion.is_persons else lesion.score


def ruler_text(record: Record, ruler: Ruler) -> str:
    return length_text(record, ruler.length_px(record.pixel_aspect), decimals=1)


def threshold_text(record: Record) -> str | None:
    settings = record.settings
    if settings is None or settings.box:
        return None
    return f"Narrowings under {settings.min_ds_percent:g}% DS are reported only if plainly pale"


def calibration_text(calibration: Calibration | None) -> str:
    if calibration is None:
        return "Not calibrated: lengths are in pixels"
    sides = dict.fromkeys(f"{mm:.3f}" for mm in (calibration.row_mm, calibration.column_mm))
    return f"{' x '.join(sides)} mm per pixel, {how_calibrated(calibration)}"


def how_calibrated(calibration: Calibration) -> str:
    size_mm = calibration.object_mm or 0
    return CALIBRATIONS[calibration.method].format(mm=size_mm, french=size_mm / MM_PER_FRENCH)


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
