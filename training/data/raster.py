"""Polygons to pixels and back, with (0, 0) at the top left corner of the first pixel."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage import measure

Mask = NDArray[np.bool_]
Shape = tuple[int, int]
"""Rows, columns."""
Polygon = NDArray[np.float64]
"""n x 2 of (x, y)."""

_SUBSAMPLES = 4


def rasterise(polygons: Iterable[ArrayLike], shape: Shape) -> Mask:
    """The pixels whose centres lie inside any of the polygons of (x, y) points, as in COCO.

    OpenCV and Pillow also fill every pixel that the outline touches, which makes a vessel a pixel
    wider, and scikit-image tests each pixel against each edge, which is too slow for training.
    """
    mask = np.zeros(shape, bool)
    for polygon in polygons:
        # In these coordinates the pixel centres are the whole numbers.
        start = np.asarray(polygon, float).reshape(-1, 2) - 0.5
        end = np.roll(start, -1, axis=0)
        left, top = np.clip(np.ceil(start.min(axis=0)), 0, shape[::-1]).astype(int)
        right, bottom = np.clip(np.ceil(start.max(axis=0)), 0, shape[::-1]).astype(int)
        y = np.arange(top, bottom)[:, None]
        row, edge = np.nonzero((start[:, 1] <= y) != (end[:, 1] <= y))
        (x0, y0), (x1, y1) = start[edge].T, end[edge].T
        x = x0 + (row + top - y0) * (x1 - x0) / (y1 - y0)
        crossings = np.zeros((bottom - top, right - left + 1), bool)
        column = np.clip(np.ceil(x), left, right).astype(int) - left
        np.logical_xor.at(crossings, (row, column), True)
        mask[top:bottom, left:right] |= np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
    return mask


def coverage(polygons: Iterable[ArrayLike], shape: Shape) -> NDArray[np.float32]:
    """The share of each pixel that the union of the polygons covers, in sixteenths."""
    fine = rasterise(
        (np.asarray(polygon, float) * _SUBSAMPLES for polygon in polygons),
        (shape[0] * _SUBSAMPLES, shape[1] * _SUBSAMPLES),
    )
    steps = _SUBSAMPLES**2
    counts = cv2.resize(fine.view(np.uint8) * steps, shape[::-1], interpolation=cv2.INTER_AREA)
    return np.divide(counts, steps, dtype=np.float32)


def trace(mask: Mask) -> tuple[Polygon, ...]:
    """One polygon for each connected part of the mask, which `rasterise` turns back exactly."""
    polygons = []
    for part in measure.regionprops(measure.label(mask)):
        rings = measure.find_contours(np.pad(part.image, 1), 0.5, fully_connected="high")
        # A hole hangs on a bridge that is walked there and back, and so encloses nothing.
        walk = np.concatenate([np.vstack([ring, rings[0][:1]]) for ring in rings])
        polygons.append((walk + part.bbox[:2] - 0.5)[:, ::-1])
    return tuple(polygons)


def rectangle(x0: float, y0: float, x1: float, y1: float) -> Polygon:
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float)
