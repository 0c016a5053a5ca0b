"""Follow one vessel through the lumen mask, outwards from the middle of the lesion.

At each step a fan of smooth paths is laid on the mask and the walk follows the start of the one
that stays best on a ridge with least bending. Looking a few diameters ahead carries it straight
over crossings, past side branches and across the faint throat of a tight stenosis.

Everything here is in the mask's own indices, column + i row.
"""

import cv2
import numpy as np

from engine.findings.run import Frame
from engine.images import read_map
from engine.measure.curves import Points, Values, ramp
from engine.measure.refusal import Unmeasurable

STEP_PX = 3.0
LOOK_AHEAD_STEPS = 9
LONGEST_GAP_STEPS = 8
BENDING_COST = 0.35
LUMEN_LEVEL = 0.3


def _fan() -> tuple[Points, Values]:
    """Paths that leave the origin along +x and bend at one rate after another, with their cost."""
    first = np.array([-0.6, -0.36, -0.2, -0.09, 0, 0.09, 0.2, 0.36, 0.6])
    later = np.array([-0.32, -0.17, -0.07, 0, 0.07, 0.17, 0.32])
    rates = np.stack(np.meshgrid(first, later, later), -1).reshape(-1, 3)
    turns = np.repeat(rates, [2, 3, LOOK_AHEAD_STEPS - 5], axis=1)
    paths = np.cumsum(STEP_PX * np.exp(1j * np.cumsum(turns, axis=1)), axis=1)
    cost = BENDING_COST * (turns**2).sum(axis=1) + 0.06 * np.abs(turns.sum(axis=1))
    return paths.astype(np.complex64), cost


FAN, FAN_COST = _fan()
NEARNESS = np.linspace(1.4, 0.6, LOOK_AHEAD_STEPS, dtype=np.float32) / LOOK_AHEAD_STEPS


def trace(lumen: Frame, low: complex, high: complex, region: Points | None) -> Points:
    """An ordered path through the box from `low` to `high`, as far as the vessel goes."""
    ridge, radius = _ridge(lumen > LUMEN_LEVEL)
    middle, diagonal, guide = (low + high) / 2, high - low, ridge
    # A large box around a bend has only twigs in its middle, and they are not what is meant.
    twig_px = 0.35 * max(abs(diagonal) - 60, 0)
    if region is not None:
        inside = np.zeros(lumen.shape, np.uint8)
        corners = np.round(np.stack([region.real, region.imag], 1) * 16).astype(np.int32)
        cv2.fillPoly(inside, [corners], 1, shift=4)
        if inside.any():
            axis, _ = _ridge(inside > 0)
            guide = ridge * (1 + 0.3 * inside) + 0.4 * axis
            spine = _indices(axis >= 0.9 * axis.max())
            middle, twig_px = spine[np.argmin(np.abs(spine - spine.mean()))], 0
    on_ridge = ridge > 0.45
    points = _indices(on_ridge)
    distance = np.abs(points - middle)
    near = distance < max(0.3 * abs(diagonal), 8)
    if not near.any():
        raise Unmeasurable("no vessel")
    distance += twig_px * ramp(radius[on_ridge], 3.5, 2)
    start, heading = _seed(guide, points[near], distance[near], diagonal)
    present = cv2.dilate(lumen, np.ones((3, 3), np.uint8)) > LUMEN_LEVEL
    unvisited = np.ones(lumen.shape, bool)
    ahead = _walk(guide, present, unvisited, start, heading)
    behind = _walk(guide, present, unvisited, start, -heading)
    return np.array([*behind[::-1], start, *ahead])


def _indices(mask: np.ndarray) -> Points:
    rows, columns = np.nonzero(mask)
    return columns + 1j * rows


def _ridge(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A map that is about 1 along the middle of every vessel and 0 outside, and the radii."""
    depth = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    depth = np.minimum(depth, 100)
    deepest = cv2.dilate(depth, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    ridge = cv2.GaussianBlur(depth / np.maximum(deepest, 1), (0, 0), 1.0)
    return np.sqrt(ridge) * (0.5 + 0.5 * ridge), deepest


def _seed(
    guide: np.ndarray, points: Points, distance: Values, diagonal: complex
) -> tuple[complex, complex]:
    """The point and direction of the best stretch of vessel near the middle."""
    near = distance < distance.min() + 6
    points, distance = points[near], distance[near]
    headings = np.exp(1j * np.pi * np.arange(16) / 16)
    lines = headings[:, None] * np.linspace(-12, 12, 9)
    along = read_map(guide, points[:, None] + lines.ravel()).reshape(len(points), *lines.shape)
    # Where two vessels cross in the middle, a tight box lies along the one that is meant.
    fits_box = np.abs(headings.real) * diagonal.real + np.abs(headings.imag) * diagonal.imag
    score = along.mean(axis=2) + 0.5 * fits_box / abs(diagonal) - 0.03 * distance[:, None]
    point, heading = np.unravel_index(np.argmax(score), score.shape)
    return complex(points[point]), complex(headings[heading])


def _walk(
    guide: np.ndarray, present: np.ndarray, unvisited: np.ndarray, at: complex, heading: complex
) -> list[complex]:
    """Stops at the mask's edge, at the vessel's end, and where it meets its own trail."""
    rows, columns = guide.shape
    path: list[complex] = []
    missing = 0
    while missing <= LONGEST_GAP_STEPS:
        paths = at + heading * FAN
        best = paths[(read_map(guide, paths) @ NEARNESS - FAN_COST).argmax()]
        for point in best[:2].tolist():
            row, column = round(point.imag), round(point.real)
            if not (0 <= row < rows and 0 <= column < columns and unvisited[row, column]):
                return path[: len(path) - missing]
            if len(path) > 4:
                y, x = round(path[-3].imag), round(path[-3].real)
                unvisited[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = False
            missing = 0 if present[row, column] else missing + 1
            heading, at = (point - at) / abs(point - at), point
            path.append(point)
    return path[: len(path) - missing]
