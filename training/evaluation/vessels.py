"""Scoring the lumen network and the naming of arteries, on stretches of labelled vessel.

Each segment counts once, so side branches weigh as much as the main arteries. Unlabelled branches,
of which ARCADE has many, count against the lumen's precision.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from skimage import measure
from skimage.morphology import skeletonize

from engine.arteries import SEGMENTS, artery_of
from engine.findings import Outline
from engine.findings.run import Frame
from engine.images import resize
from engine.measure.vessel import MARGIN_PX, USUAL_FRAME_PX, SegmentLumen
from training.data import Sample
from training.data.raster import Mask, rasterise, trace
from training.evaluation.masks import mask_metrics
from training.evaluation.statistics import Estimate, Row, pooled, share

NameArtery = Callable[[Frame, Sequence[Outline]], Sequence[tuple[str | None, tuple[str, ...]]]]

STRETCH_PX = 80
"""In a frame of the usual size; about the median length of an ARCADE lesion."""
CROPS = 3


@dataclass(frozen=True)
class Naming:
    true_segment: str
    artery: str | None
    segments: tuple[str, ...]
    """One, a pair where both are possible, or none."""


def name_stretches(sample: Sample, frame: Frame, name_artery: NameArtery) -> list[Naming]:
    """Ask for the name of one lesion-sized stretch, at a seeded place, of each labelled segment."""
    random = _random(sample)
    reach = STRETCH_PX / 2 * max(sample.shape) / USUAL_FRAME_PX
    masks = (rasterise(region, sample.shape) for region in sample.vessels or ())
    cuts = [
        (SEGMENTS[index], _stretch(mask, reach, random))
        for mask, index in zip(masks, sample.segments or (), strict=True)
        if mask.any()
    ]
    names = name_artery(frame, [outline for _, outline in cuts])
    return [Naming(true, *name) for (true, _), name in zip(cuts, names, strict=True)]


def summarise_names(frames: Sequence[Sequence[Naming]]) -> dict[str, Estimate]:
    counts: list[Row] = [
        {
            "asked": len(names),
            "arteries": sum(x.artery is not None for x in names),
            "right_arteries": sum(x.artery == artery_of(x.true_segment) for x in names),
            "segments": sum(len(x.segments) == 1 for x in names),
            "right_segments": sum(x.segments == (x.true_segment,) for x in names),
            "sites": sum(bool(x.segments) for x in names),
            "right_sites": sum(x.true_segment in x.segments for x in names),
        }
        for names in frames
    ]
    return pooled(
        counts,
        lambda total: {
            "arteries_named": share(total["arteries"], total["asked"]),
            "arteries_right": share(total["right_arteries"], total["arteries"]),
            "segments_named": share(total["segments"], total["asked"]),
            "segments_right": share(total["right_segments"], total["segments"]),
            "segments_or_pairs_named": share(total["sites"], total["asked"]),
            "segments_or_pairs_right": share(total["right_sites"], total["sites"]),
        },
    )


def confusion(frames: Sequence[Sequence[Naming]]) -> dict[str, dict[str, int]]:
    """For each true artery, how often each name was given."""
    table: dict[str, Counter[str]] = {}
    for name in (name for names in frames for name in names):
        table.setdefault(artery_of(name.true_segment), Counter())[name.artery or "unnamed"] += 1
    return {true: dict(given) for true, given in sorted(table.items())}


def score_lumen(sample: Sample, frame: Frame, segment_lumen: SegmentLumen) -> Row:
    """The mean over a few crops, of the size and scale that measuring a lesion takes."""
    cover = sample.vessel_mask()
    if (zoom := USUAL_FRAME_PX / max(sample.shape)) < 1:
        height, width = (max(1, round(side * zoom)) for side in sample.shape)
        frame, cover = resize(frame, width, height), resize(cover, width, height)
    true = cover >= 0.5
    if not true.any():
        return {}
    reach = STRETCH_PX // 2 + MARGIN_PX
    rows = []
    for row, column in _random(sample).choice(np.argwhere(skeletonize(true)), CROPS):
        crop = np.s_[max(row - reach, 0) : row + reach, max(column - reach, 0) : column + reach]
        found = segment_lumen(np.ascontiguousarray(frame[crop])) >= 0.5
        rows.append(mask_metrics(found, true[crop]))
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return {
        name: share(float(np.nansum(values)), np.isfinite(values).sum().item())
        for name, values in columns.items()
    }


def _random(sample: Sample) -> np.random.Generator:
    """Seeded by the file's name, so that every model is asked the same questions."""
    return np.random.default_rng(zlib.crc32(sample.path.stem.encode()))


def _stretch(segment: Mask, reach: float, random: np.random.Generator) -> Outline:
    row, column = random.choice(np.argwhere(skeletonize(segment)))
    y, x = np.ogrid[: segment.shape[0], : segment.shape[1]]
    parts = measure.label(segment & (np.hypot(y - row, x - column) <= reach))
    return tuple(map(tuple, trace(parts == parts[row, column])[0].tolist()))
