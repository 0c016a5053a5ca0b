"""Running the engine over labelled frames and gathering every score."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from engine.findings import Analysis, Box, Measurement, Outline
from engine.findings.run import Frame, Run
from engine.measure import Unmeasurable, measure
from engine.pipeline import Engine
from training.data import Sample
from training.data.raster import trace
from training.evaluation.boxes import mask_boxes
from training.evaluation.lesions import FrameScore, Truth, f1_by_score, score_frame
from training.evaluation.mld import TrueMld, true_mld
from training.evaluation.statistics import Row
from training.evaluation.vessels import Naming, name_stretches, score_lumen

LOWEST_SCORE = 0.01


@dataclass(frozen=True)
class Case:
    """One frame with lesion labels, and how the engine did on it."""

    sample: Sample
    true_mlds: tuple[TrueMld, ...]
    analysis: Analysis
    proposals: FrameScore
    reported: FrameScore
    f1_by_score: list[float] | None
    propose_ms: float
    analyse_ms: float


@dataclass(frozen=True)
class Scores:
    cases: list[Case] = field(default_factory=list)
    lumen: dict[str, Row] = field(default_factory=dict)
    names: list[list[Naming]] = field(default_factory=list)


def score(engine: Engine, samples: Iterable[Sample]) -> Scores:
    scores = Scores()
    for sample in samples:
        frame = sample.read()
        if sample.has_lesions:
            scores.cases.append(_case(engine, sample, frame))
        if sample.has_vessels:
            scores.lumen[sample.name] = score_lumen(sample, frame, engine.segment_lumen)
        if sample.has_segments:
            scores.names.append(name_stretches(sample, frame, engine.name_sites))
    return scores


def _case(engine: Engine, sample: Sample, frame: Frame) -> Case:
    def measured(box: Box, region: Outline | None) -> Measurement | None:
        try:
            return measure(frame, box, engine.segment_lumen, region=region)
        except Unmeasurable:
            return None

    def diameter(measurement: Measurement | None) -> float | None:
        return measurement.mld_px if measurement else None

    # First and untimed, so that loading the network is no part of any time.
    ranked = engine.propose(frame, min_score=LOWEST_SCORE)
    started = time.perf_counter()
    proposals = engine.propose(frame)
    proposed = time.perf_counter()
    analysis = engine.analyse(Run([frame]))
    analysed = time.perf_counter()

    masks = sample.lesion_masks()
    masks = masks[masks.any(axis=(1, 2))]
    mlds = []
    for mask, box in zip(masks, mask_boxes(masks).tolist(), strict=True):
        outline = tuple(map(tuple, max(trace(mask), key=len).tolist()))
        mlds.append(true_mld(mask, measured(tuple(box), None if sample.boxes_only else outline)))
    truth = Truth(masks, tuple(mlds), sample.boxes_only)
    reported = analysis.lesions
    return Case(
        sample,
        truth.mlds,
        analysis,
        score_frame(proposals, ranked, truth, lambda x: diameter(measured(x.box, x.region))),
        score_frame(reported, reported, truth, lambda x: diameter(x.measurement)),
        None if sample.boxes_only else f1_by_score(ranked, truth.mask),
        1000 * (proposed - started),
        1000 * (analysed - proposed),
    )


def first_of_each_kind(samples: Sequence[Sample], limit: int | None) -> list[Sample]:
    """At most `limit` frames with lesion labels, and as many with vessel labels."""
    lesions = [sample for sample in samples if sample.has_lesions][:limit]
    vessels = [sample for sample in samples if sample.has_vessels][:limit]
    return list(dict.fromkeys(lesions + vessels))
