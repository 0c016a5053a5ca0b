"""Points, boxes and outlines, and the masks that they enclose."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Point = tuple[float, float]
Outline = tuple[Point, ...]
"""A polygon whose last point joins its first without repeating it."""
Box = tuple[float, float, float, float]
"""x0, y0, x1, y1."""

DECIMALS = 2
"""Of a coordinate in the record: far finer than any measurement, and short in JSON."""


def as_outline(points: ArrayLike) -> Outline:
    """From rows of x and y."""
    return tuple((x, y) for x, y in np.round(np.asarray(points, float), DECIMALS).tolist())


def as_box(corners: ArrayLike) -> Box:
    (x0, y0), (x1, y1) = as_outline(np.reshape(corners, (2, 2)))
    return x0, y0, x1, y1


def box_around(points: ArrayLike) -> Box:
    return as_box([np.min(points, axis=0), np.max(points, axis=0)])


def box_outline(box: Box) -> Outline:
    x0, y0, x1, y1 = box
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def middle(box: Box) -> Point:
    x0, y0, x1, y1 = box
    return (x0 + x1) / 2, (y0 + y1) / 2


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
