"""Lesions from YOLO11's raw outputs. Without prototypes, a lesion's region is its box."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings import Outline, Proposal
from engine.findings.shapes import box_outline
from engine.images import outline
from engine.inference.bundle import Thresholds
from engine.inference.outputs import Outputs, sigmoid

STRIDES_PX = (8, 16, 32)
PROTOTYPE_STRIDE_PX = 4
_NMS_IOU = 0.7
_MAX_CANDIDATES = 300
_MAX_LESIONS = 20


def decode(outputs: Outputs, thresholds: Thresholds) -> list[Proposal]:
    scores = sigmoid(outputs["scores"][0])
    anchors = np.flatnonzero(scores >= thresholds.score)
    anchors = anchors[np.argsort(-scores[anchors], kind="stable")[:_MAX_CANDIDATES]]
    boxes = _boxes(outputs["distances"], anchors)
    corner_and_size = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept = cv2.dnn.NMSBoxes(corner_and_size.tolist(), scores[anchors].tolist(), 0, _NMS_IOU)
    lesions = []
    for index in kept[:_MAX_LESIONS]:
        x0, y0, x1, y1 = boxes[index].tolist()
        region = box_outline((x0, y0, x1, y1))
        if "prototypes" in outputs:
            coefficients, prototypes = outputs["coefficients"], outputs["prototypes"]
            region = _region(coefficients[:, anchors[index]], prototypes, boxes[index], thresholds)
        if region and cv2.contourArea(np.array(region, np.float32)) >= thresholds.min_area_px:
            lesions.append(Proposal((x0, y0, x1, y1), float(scores[anchors[index]]), region))
    return lesions


@cache
def _grid(count: int) -> tuple[NDArray[np.float64], int]:
    """The x, y and stride of each of so many anchors, and the side of the input they cover."""
    side_px = round(math.sqrt(count / sum(stride**-2 for stride in STRIDES_PX)))
    rows = [
        (x + stride / 2, y + stride / 2, stride)
        for stride in STRIDES_PX
        for y in range(0, side_px, stride)
        for x in range(0, side_px, stride)
    ]
    return np.array(rows), side_px


def _boxes(distances: NDArray[np.float32], anchors: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each side lies at the mean of a distribution over whole strides from its anchor."""
    grid, side_px = _grid(distances.shape[1])
    bins = len(distances) // 4
    logits = distances[:, anchors].T.reshape(-1, 4, bins)
    odds = np.exp(logits - logits.max(axis=2, keepdims=True))
    reach_px = odds @ np.arange(bins) / odds.sum(axis=2) * grid[anchors, 2:]
    return (np.tile(grid[anchors, :2], 2) + reach_px * (-1, -1, 1, 1)).clip(0, side_px)


def _region(
    coefficients: NDArray[np.float32],
    prototypes: NDArray[np.float32],
    box: NDArray[np.float64],
    thresholds: Thresholds,
) -> Outline:
    """The largest piece of the mask within the box; empty if there is none."""
    x0, y0, x1, y1 = np.rint(box).astype(int).tolist()
    step = PROTOTYPE_STRIDE_PX
    # One cell more on each side gives the interpolation its neighbours.
    left, top = max(0, x0 // step - 1), max(0, y0 // step - 1)
    cells = prototypes[:, top : y1 // step + 2, left : x1 // step + 2]
    logits = cv2.resize(np.einsum("c,cyx->yx", coefficients, cells), None, fx=step, fy=step)
    inside = logits[y0 - step * top : y1 - step * top, x0 - step * left : x1 - step * left]
    mask = (inside >= math.log(thresholds.mask / (1 - thresholds.mask))).astype(np.uint8)
    return tuple((x0 + x, y0 + y) for x, y in outline(mask)) if mask.any() else ()
