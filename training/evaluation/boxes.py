"""Precision, recall and average precision of boxes, matched as COCO matches them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from training.data.raster import Mask

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class BoxMatches:
    """One frame's predicted boxes, best first."""

    scores: NDArray[np.float64]
    hits: Mask
    """IoU thresholds by predictions."""
    wanted: int


def mask_boxes(masks: Mask) -> NDArray[np.float64]:
    """The box x0, y0, x1, y1 around each of n masks, leaving out the empty ones."""
    pixels = (np.nonzero(mask) for mask in masks if mask.any())
    boxes = [(x.min(), y.min(), x.max() + 1, y.max() + 1) for y, x in pixels]
    return np.array(boxes, float).reshape(-1, 4)


def box_iou(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    a = np.asarray(first, float).reshape(-1, 1, 4)
    b = np.asarray(second, float).reshape(1, -1, 4)
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    both = sides.clip(0).prod(axis=2)
    either = (a[..., 2:] - a[..., :2]).prod(axis=2) + (b[..., 2:] - b[..., :2]).prod(axis=2) - both
    return both / np.maximum(either, 1e-12)


def match_boxes(boxes: ArrayLike, scores: ArrayLike, true: ArrayLike) -> BoxMatches:
    """From the highest score down, each box takes the free true box that it overlaps most."""
    scores = np.asarray(scores, float)
    order = np.argsort(-scores, kind="stable")
    iou = box_iou(boxes, true)[order]
    hits = np.zeros((len(IOU_THRESHOLDS), len(order)), bool)
    for level, threshold in enumerate(IOU_THRESHOLDS):
        free = np.ones(iou.shape[1], bool)
        for index in np.flatnonzero((iou >= threshold).any(axis=1)):
            best = (iou[index] * free).argmax()
            if free[best] and iou[index, best] >= threshold:
                hits[level, index], free[best] = True, False
    return BoxMatches(scores[order], hits, iou.shape[1])


def precision_curves(frames: Sequence[BoxMatches]) -> NDArray[np.float64]:
    """IoU thresholds by 101 recalls: the best precision at that recall or beyond."""
    order = np.argsort(-np.concatenate([frame.scores for frame in frames]), kind="stable")
    hits = np.concatenate([frame.hits for frame in frames], axis=1)[:, order].cumsum(axis=1)
    wanted = sum(frame.wanted for frame in frames)
    if not wanted:
        return np.full((len(IOU_THRESHOLDS), len(_RECALLS)), float(not len(order)))
    precision = np.pad(hits / np.arange(1, len(order) + 1), ((0, 0), (0, 1)))
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    reached = [np.searchsorted(count / wanted, _RECALLS) for count in hits]
    return np.take_along_axis(envelope, np.array(reached), axis=1)


def average_precision(frames: Sequence[BoxMatches]) -> dict[str, float]:
    """mAP50 and mAP50-95, with the boxes of all the frames ranked together."""
    curves = precision_curves(frames)
    return {"map50": float(curves[0].mean()), "map50_95": float(curves.mean())}
