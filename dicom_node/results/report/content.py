"""The report's tables as plain text, for the PDF and for the console's study page."""

import re
from dataclasses import dataclass
from typing import Literal

from engine.findings import Lesion, study_wording, wording
from engine.findings.sighting import Sighting, StudyRun
from engine.findings.study import Study, arteries_in

Grade = Literal["occlusion", "severe", "moderate", "mild", "unmeasured"]
GRADES: dict[Grade, tuple[str, str]] = {
    "occlusion": ("Possible occlusion", "#4a1d6e"),
    "severe": ("DS 70% or more", "#c0202e"),
    "moderate": ("50 to 69%", "#dd6b10"),
    "mild": ("Under 50%", "#a88a00"),
    "unmeasured": ("Not measured", "#5f6f82"),
}
"""Each with its words and its colour."""


def grade(ds_percent: float) -> Grade:
    """Follows the figure as shown, so that two lesions of "70%" never differ in colour."""
    shown = round(ds_percent)
    return "severe" if shown >= 70 else "moderate" if shown >= 50 else "mild"


def colour(lesion: Lesion) -> str:
    if lesion.measurement:
        return GRADES[grade(lesion.measurement.ds_percent)][1]
    return GRADES["occlusion" if lesion.kind == "possible occlusion" else "unmeasured"][1]


def person(name: str) -> str:
    family, _, rest = name.strip("=").partition("=")[0].partition("^")
    return ", ".join(filter(None, (family, " ".join(rest.replace("^", " ").split()))))


def study_date(text: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)


@dataclass(frozen=True)
class Figures:
    """Of one sighting. Without a measurement, `ds` says so and the lengths are empty."""

    view: str
    frame: int
    ds: str
    mld: str = ""
    reference: str = ""
    length: str = ""


def figures(study: Study, sighting: Sighting) -> Figures:
    analysis, lesion = sighting.run.analysis, sighting.lesion
    view = study_wording.run_label(study, sighting.run, lesion.frame_index)
    if not (measured := lesion.measurement):
        return Figures(view, lesion.frame, wording.sentence(wording.no_number(lesion)))
    lengths = wording.lengths(analysis, measured)
    return Figures(view, lesion.frame, f"{measured.ds_percent:.0f}%", *lengths)


@dataclass(frozen=True)
class RunRow:
    name: str
    time: str
    projection: str
    shows: str
    result: str
    status: str


def run_row(study: Study, run: StudyRun) -> RunRow:
    started, analysis = run.view.started, run.analysis
    found = [
        f"lesion {lesion.number}: {study_wording.verdict(seen.lesion)}"
        for lesion in study.lesions
        for seen in lesion.sightings
        if seen.run is run
    ]
    whole = found and not analysis.hidden_stenoses
    return RunRow(
        study.name_of(run),
        started.strftime("%H:%M") if started else "",
        run.view.projection(),
        ", ".join(arteries_in(run)),
        wording.sentence("; ".join(found)) if whole else wording.headline(analysis),
        analysis.status,
    )


def calibrations(study: Study) -> list[str]:
    runs: dict[str, list[str]] = {}
    for run in study.analysed:
        words = wording.calibration_text(run.analysis.calibration)
        runs.setdefault(words, []).append(study.name_of(run))
    return [f"{words} ({', '.join(names)})" for words, names in runs.items()]
