"""Whether a run's boxed lesion is found, and whether two halves of the run agree on it."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.findings import Analysis, Lesion, Point, severity
from engine.findings.run import Run
from training.evaluation.runs.labelled import LabelledRun
from training.evaluation.statistics import Estimate, Row, bootstrap, share

BOX_SLACK = 1 / 64
"""Of the image's side."""
SIGNIFICANT_DS = 50
USUAL_FRAME_MS = 1000 / 15


@dataclass(frozen=True)
class RunScore:
    run: LabelledRun
    analysis: Analysis
    found: Lesion | None
    """The worst of the reported lesions that lie in a box."""
    halves: tuple[Lesion | None, Lesion | None]
    """The same from the odd frames alone, and from the even ones."""

    @property
    def others(self) -> int:
        return len(self.analysis.lesions) - bool(self.found)


def score_run(analyse: Callable[[Run], Analysis], labelled: LabelledRun) -> RunScore:
    run = labelled.open()
    slack = BOX_SLACK * max(run.frames[0].shape)

    def is_in_box(point: Point, index: int) -> bool:
        x, y = point
        return any(
            x0 - slack <= x <= x1 + slack and y0 - slack <= y <= y1 + slack
            for x0, y0, x1, y1 in labelled.boxes[index]
        )

    def found_in(analysis: Analysis, indices: range) -> Lesion | None:
        for lesion in analysis.lesions:
            # Where its own frame has no box, the nearest frame that has one decides.
            seen = {x.frame_index: x.point for x in lesion.observations}
            seen[lesion.frame_index] = lesion.point
            boxed = [n for n in seen if indices[n] in labelled.boxes]
            nearest = min(boxed, key=lambda n: abs(n - lesion.frame_index), default=None)
            if nearest is not None and is_in_box(seen[nearest], indices[nearest]):
                return lesion
        return None

    def half(first: int) -> Lesion | None:
        if len(run.frames) < 2:
            return None
        frame_ms = 2 * (run.frame_ms or USUAL_FRAME_MS)
        alone = replace(run, frames=run.frames[first::2], frame_ms=frame_ms, r_waves=())
        return found_in(analyse(alone), range(first, len(run.frames), 2))

    analysis = analyse(run)
    return RunScore(
        labelled, analysis, found_in(analysis, range(len(run.frames))), (half(0), half(1))
    )


def summarise(scores: Sequence[RunScore]) -> dict[str, Estimate]:
    """With intervals from resampling the patients, since one patient's runs are alike."""
    by_patient = defaultdict(list)
    for score in scores:
        by_patient[score.run.patient].append(score)
    patients = list(by_patient.values())
    return bootstrap(lambda draw: _figures([patients[n] for n in draw]), len(patients))


def _figures(patients: Sequence[Sequence[RunScore]]) -> Row:
    runs = [score for scores in patients for score in scores]
    lesions = [lesion for score in runs for lesion in score.analysis.lesions]
    pairs = [(a, b) for a, b in (score.halves for score in runs) if a and b]
    gaps = [abs(severity(a) - severity(b)) for a, b in pairs if a.measurement and b.measurement]
    median, tenth = np.percentile(gaps or [math.nan], [50, 90]).tolist()
    significant = sum(
        any(x.found and severity(x.found) >= SIGNIFICANT_DS for x in scores) for scores in patients
    )
    return {
        "found": share(sum(bool(x.found) for x in runs), len(runs)),
        "others_a_run": share(sum(x.others for x in runs), len(runs)),
        "patients_with_50_percent": share(significant, len(patients)),
        "found_in_both_halves": share(len(pairs), sum(any(x.halves) for x in runs)),
        "halves_ds_median": median,
        "halves_ds_90th_percentile": tenth,
        "named": share(sum(bool(x.segments) for x in lesions), len(lesions)),
    }


MEANINGS = {
    "found": "Runs in which a reported lesion lies in the box",
    "others_a_run": "Further reported lesions in a run",
    "patients_with_50_percent": "Patients in whom a boxed lesion reads 50% or more",
    "found_in_both_halves": "Where odd or even frames alone find it, both do",
    "halves_ds_median": "DS of odd against even frames, in points: median",
    "halves_ds_90th_percentile": "The same: 90th percentile",
    "named": "Reported lesions with a segment or a pair of them",
}
