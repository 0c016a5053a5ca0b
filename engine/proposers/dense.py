"""Lesions from the survey network: each connected patch of its lesion map is one."""

import cv2
import numpy as np

from engine.bundle import Thresholds
from engine.findings import Lesion
from engine.images import outline, resize
from engine.lumen import sigmoid
from engine.runtime import Outputs

_STRIDE_PX = 2


def decode(outputs: Outputs, thresholds: Thresholds) -> list[Lesion]:
    coarse = sigmoid(outputs[0][0, 0])
    side_px = _STRIDE_PX * len(coarse)
    probability = resize(coarse, side_px, side_px)
    mask = (probability >= thresholds.mask).astype(np.uint8)
    lesions = []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        patch = np.zeros((height, width), np.uint8)
        cv2.drawContours(patch, [contour], 0, 1, cv2.FILLED, offset=(-x, -y))
        inside = probability[y : y + height, x : x + width][patch > 0]
        score = float(inside.mean())
        if score >= thresholds.score and inside.size >= thresholds.min_area_px:
            region = tuple((x + u, y + v) for u, v in outline(patch))
            lesions.append(Lesion((x, y, x + width, y + height), score, region))
    return lesions
