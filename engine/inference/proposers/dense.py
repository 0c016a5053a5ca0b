"""Lesions from the survey network: each hill of its lesion map is one."""

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings import Proposal
from engine.images import outline, resize
from engine.inference.bundle import Thresholds
from engine.inference.outputs import LESION, Outputs, sigmoid

Mask = NDArray[np.bool_]

_STRIDE_PX = 2
_DIP = 0.2
"""Peaks with a dip this deep between them are separate lesions. Chosen on ARCADE validation."""


def decode(outputs: Outputs, thresholds: Thresholds) -> list[Proposal]:
    return hills(sigmoid(outputs["masks"][LESION]), thresholds)


def hills(coarse: NDArray[np.float32], thresholds: Thresholds) -> list[Proposal]:
    """From the chance of a lesion, at half the resolution of the coordinates that come back."""
    side_px = _STRIDE_PX * len(coarse)
    probability = resize(coarse, side_px, side_px)
    mask = (probability >= thresholds.mask).astype(np.uint8)
    lesions = []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        patch = np.zeros((height, width), np.uint8)
        cv2.drawContours(patch, [contour], 0, 1, cv2.FILLED, offset=(-x, -y))
        values = probability[y : y + height, x : x + width] * patch
        for part in _shared_out(values, thresholds.mask):
            score = float(values[part].mean())
            if score >= thresholds.score and part.sum() >= thresholds.min_area_px:
                left, top, across, down = cv2.boundingRect(part.astype(np.uint8))
                box = (x + left, y + top, x + left + across, y + top + down)
                region = tuple((x + u, y + v) for u, v in outline(part.astype(np.uint8)))
                lesions.append(Proposal(box, score, region))
    return lesions


def _shared_out(values: NDArray[np.float32], foot: float) -> list[Mask]:
    """Share out a patch among its peaks. Only the worst narrowing of a lesion gets measured."""
    peaks: list[Mask] = []
    for level in np.arange(foot + 0.02, values.max() - _DIP, 0.04):
        labels = cv2.connectedComponents((values > level).astype(np.uint8))[1]
        tall = np.unique(labels[values >= level + _DIP])
        if len(tall) > len(peaks):
            peaks = [labels == label for label in tall]
    if len(peaks) < 2:
        return [values > 0]
    distances = [cv2.distanceTransform((~x).astype(np.uint8), cv2.DIST_L2, 3) for x in peaks]
    nearest = np.argmin(distances, axis=0)
    return [(values > 0) & (nearest == index) for index in range(len(peaks))]
