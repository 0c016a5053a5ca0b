"""The scores of all the frames, summed up as the result file holds them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from pydantic_core import to_json

from engine.findings import wording
from training.evaluation import FORMAT
from training.evaluation.lesions import SCORE_STEPS, summarise
from training.evaluation.scoring import Case, Scores
from training.evaluation.statistics import Estimate, Row, means
from training.evaluation.vessels import confusion, summarise_names


@dataclass
class Result:
    model: str
    device: str
    data: str
    split: str
    format: int = FORMAT
    figures: dict[str, dict[str, Estimate]] = field(default_factory=dict)
    """By section: proposals, reported, lumen, arteries."""
    counts: dict[str, dict[str, float]] = field(default_factory=dict)
    time_ms: dict[str, Row] = field(default_factory=dict)
    pixel_f1_by_score: dict[str, float] = field(default_factory=dict)
    artery_confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    frames: dict[str, dict[str, Row]] = field(default_factory=dict)
    """By section and frame."""

    def add(self, scores: Scores) -> None:
        if scores.cases:
            self._add_lesions(scores.cases)
        if scores.lumen:
            self.figures["lumen"] = means(list(scores.lumen.values()))
            self.frames["lumen"] = scores.lumen
        if scores.names:
            self.figures["arteries"] = summarise_names(scores.names)
            self.artery_confusion = confusion(scores.names)

    def _add_lesions(self, cases: list[Case]) -> None:
        points = [mld for case in cases for mld in case.true_mlds]
        diameters = [mld.diameter_px for mld in points if mld.diameter_px is not None]
        for section, frames in (
            ("proposals", {case.sample.name: case.proposals for case in cases}),
            ("reported", {case.sample.name: case.reported for case in cases}),
        ):
            self.figures[section], self.counts[section] = summarise([*frames.values()], diameters)
            self.frames[section] = {name: frame.figures for name, frame in frames.items()}
        self.counts["true_mld_points"] = {
            "measured_by_the_engine_in_the_label": len(diameters),
            "middle_of_the_label": len(points) - len(diameters),
        }
        self.counts["frames"] = dict(Counter(c.analysis.reason or "analysed" for c in cases))
        lesions = (lesion for case in cases for lesion in case.analysis.lesions)
        self.counts["reported_lesions"] = dict(
            Counter(wording.why_not_measured(lesion) or "measured" for lesion in lesions)
        )
        for step, times in (
            ("propose", [case.propose_ms for case in cases]),
            ("analyse", [case.analyse_ms for case in cases]),
        ):
            median, slow = np.percentile(times, [50, 95]).tolist()
            self.time_ms[step] = {"mean": float(np.mean(times)), "median": median, "p95": slow}
        if curves := [case.f1_by_score for case in cases if case.f1_by_score]:
            steps = (f"{step:.2f}" for step in SCORE_STEPS)
            self.pixel_f1_by_score = dict(zip(steps, np.mean(curves, axis=0).tolist(), strict=True))

    def to_json(self) -> bytes:
        return to_json(self, indent=1, inf_nan_mode="null")
