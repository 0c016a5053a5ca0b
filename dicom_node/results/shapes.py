"""Outlines as polylines and masks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine.findings import Outline, Point


def closed(outline: Sequence[Point]) -> Outline:
    return (*outline, outline[0])


def fill(outline: Outline, rows: int, columns: int) -> NDArray[np.bool_]:
    """The pixels whose centres lie inside. OpenCV's fill would add half a pixel all round."""
    x0, y0 = np.array(outline).T
    x1, y1 = np.roll(x0, -1), np.roll(y0, -1)
    top, bottom = np.clip([np.floor(y0.min()), np.ceil(y0.max())], 0, rows).astype(int)
    centres = np.arange(top, bottom)[:, None] + 0.5
    row, edge = np.nonzero((y0 <= centres) != (y1 <= centres))
    x = x0[edge] + (centres[row, 0] - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros((bottom - top, columns + 1), np.uint8)
    np.add.at(crossings, (row, np.clip(np.ceil(x - 0.5), 0, columns).astype(int)), 1)
    mask = np.zeros((rows, columns), bool)
    mask[top:bottom] = crossings.cumsum(axis=1, dtype=np.uint8)[:, :-1] % 2
    return mask
