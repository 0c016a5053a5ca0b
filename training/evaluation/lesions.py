"""Scoring lesions against their labels: one frame, then all the frames together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from engine.findings import Proposal
from training.data.raster import Mask, Shape, rasterise
from training.evaluation import mld
from training.evaluation.boxes import BoxMatches, average_precision, mask_boxes, match_boxes
from training.evaluation.masks import mask_metrics, pixel_f1, polygon_f1, rates
from training.evaluation.statistics import (
    Estimate,
    Row,
    bootstrap,
    means,
    pooled,
    prefixed,
    share,
)

SCORE_STEPS = np.linspace(0.05, 0.95, 19)

Found = TypeVar("Found", bound=Proposal)


@dataclass(frozen=True)
class Truth:
    masks: Mask
    """Lesions by rows by columns."""
    mlds: tuple[mld.TrueMld, ...]
    boxes_only: bool = False

    @property
    def mask(self) -> Mask:
        return np.asarray(self.masks.any(axis=0))


@dataclass(frozen=True)
class FrameScore:
    lesions: tuple[Proposal, ...]
    figures: Row
    counts: Row
    ranking: BoxMatches
    false_mlds_px: tuple[float, ...]
    """The MLDs of the boxes that hold no true MLD point, where they could be measured."""


def score_frame(
    lesions: Sequence[Found],
    ranked: Sequence[Proposal],
    truth: Truth,
    mld_px: Callable[[Found], float | None],
) -> FrameScore:
    """`lesions` are those at the operating point; `ranked` go down to low scores, for mAP."""
    figures: Row = {}
    if not truth.boxes_only:
        shape = truth.masks.shape[1], truth.masks.shape[2]
        metrics = mask_metrics(union(lesions, shape), truth.mask)
        figures = {"pixel_f1": metrics["f1"]} | prefixed("pixel", metrics)
        regions = [union([lesion], shape) for lesion in lesions]
        figures["polygon_f1"] = polygon_f1(regions, list(truth.masks))

    matches, ranking = (
        match_boxes([x.box for x in some], [x.score for x in some], mask_boxes(truth.masks))
        for some in (lesions, ranked)
    )
    hits = int(matches.hits[0].sum())
    figures["image_box_precision"] = share(hits, len(lesions))
    figures["image_box_recall"] = share(hits, matches.wanted)
    if matches.wanted:
        figures |= prefixed("image", average_precision([ranking]))
    figures["normal_frames_marked"] = math.nan if matches.wanted else float(bool(lesions))

    held = mld.holds([lesion.box for lesion in lesions], [true.point for true in truth.mlds])
    false = [lesion for lesion, row in zip(lesions, held, strict=True) if not row.any()]
    counts: Row = {
        "predicted": len(lesions),
        "labelled": matches.wanted,
        "box_hits": hits,
        "mld_hits": len(lesions) - len(false),
        "mld_false": len(false),
        "mld_missed": int((~held.any(axis=0)).sum()),
    }
    diameters = tuple(value for lesion in false if (value := mld_px(lesion)) is not None)
    return FrameScore(tuple(lesions), figures, counts, ranking, diameters)


def summarise(
    frames: Sequence[FrameScore], true_mlds_px: Sequence[float]
) -> tuple[dict[str, Estimate], Row]:
    """The figures with their intervals, and the total counts."""
    counts = [
        frame.counts
        | {"mld_candidates": sum(mld.is_candidate(x, true_mlds_px) for x in frame.false_mlds_px)}
        for frame in frames
    ]

    def from_counts(total: Row) -> Row:
        boxes = rates(total["box_hits"], total["predicted"], total["box_hits"], total["labelled"])
        return prefixed("box", boxes) | mld.mld_figures(total)

    figures = (
        means([frame.figures for frame in frames])
        | bootstrap(lambda draw: average_precision([frames[i].ranking for i in draw]), len(frames))
        | pooled(counts, from_counts)
    )
    return figures, {name: sum(row[name] for row in counts) for name in counts[0]}


def f1_by_score(ranked: Sequence[Proposal], true: Mask) -> list[float]:
    """Pixel F1 with each of `SCORE_STEPS` as the least score."""
    best = np.zeros(true.shape, np.float32)
    for lesion in sorted(ranked, key=lambda lesion: lesion.score):
        best[union([lesion], (true.shape[0], true.shape[1]))] = lesion.score
    return [pixel_f1(best >= step, true) for step in SCORE_STEPS]


def union(lesions: Sequence[Proposal], shape: Shape) -> Mask:
    return rasterise((lesion.region for lesion in lesions), shape)
