"""The catheter's outer width near a click, or the reason why it cannot give a scale."""

from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from engine.findings.run import Frame, Run
from engine.findings.shapes import Outline, Point, as_outline
from engine.measure.catheter.axis import Axis, attenuation, follow, follow_again
from engine.measure.catheter.refusal import NoCatheter
from engine.measure.catheter.wall import fit_wall
from engine.measure.curves import Flags, Points, Values, normals, smooth
from engine.measure.patch import Patch, cut, rescale

# Lengths are pixels of a frame 512 across.
REACH = 90
"""How far the catheter is followed each way. Further on, it lies at another depth."""
NEIGHBOURS = 3
"""Frames on each side."""
_BESIDE = 7
"""Enough background to show the halo of edge enhancement."""
_SHORTEST = 36
_PIECES = 6
_SPOILED = 2.5
"""A section that differs this much more than most from their common shape is left out."""

MOST_ERROR = 0.028
"""The standard error is cautious: in simulated runs, errors are about 0.7 times as large."""
MOST_UNEVEN = 0.045
"""The standard deviation of the pieces' widths. Real catheters reach 4%, as they taper."""
MOST_MISFIT = 2.0
MOST_SURPRISE = 2.7
"""Ribs and the collimator's edge can be fitted too, but only with traits as unusual as this."""


@dataclass(frozen=True)
class Catheter:
    width_px: float
    """The outer diameter, in pixel widths."""
    error_percent: float
    """Its standard error."""
    edges: tuple[Outline, Outline]
    """Two open lines in the frame's own coordinates, along the stretch that was measured."""

    def pixel_width_mm(self, french: float) -> float:
        return french / 3 / self.width_px


@dataclass(frozen=True)
class _Stretch:
    axis: Axis
    across: Values
    clear: Flags
    """Which of the axis's points were measured."""
    pieces: Values
    """The mean attenuation across each of a few successive lengths."""


def unit_px(frame: Frame, pixel_aspect: float) -> float:
    """How many of this frame's pixel widths make a pixel of a frame 512 across."""
    return max(frame.shape[1] / 512, frame.shape[0] * pixel_aspect / 512, 1)


def measure_catheter(run: Run, frame_index: int, point: Point) -> Catheter:
    """`point` is x and y in that frame, on the catheter or just beside it. Raises NoCatheter.

    The frames next to it are read too, since one frame's noise leaves the width uncertain.
    """
    frame, pixel_aspect = run.frames[frame_index], run.pixel_aspect
    x, y = point
    if not (0 <= x <= frame.shape[1] and 0 <= y <= frame.shape[0]):
        raise NoCatheter("no catheter")
    unit = unit_px(frame, pixel_aspect)

    def read(frame: Frame, before: Axis | None) -> _Stretch:
        source = cut(frame, (x, y, x, y), (REACH + 30) * unit, pixel_aspect)
        depth = attenuation(rescale(source, unit))
        near = complex(x, y * pixel_aspect)
        axis = follow_again(depth, before, REACH) if before else follow(depth, near, REACH)
        return _stretch(source, axis, unit)

    stretches = [clicked := read(frame, None)]
    for way in (-1, 1):
        last = clicked
        with suppress(NoCatheter):
            for index in range(frame_index + way, frame_index + way * (NEIGHBOURS + 1), way):
                if 0 <= index < len(run.frames):
                    stretches.append(last := read(run.frames[index], last.axis))
    axis, across, clear = clicked.axis, clicked.across, clicked.clear
    pieces = np.average([x.pieces for x in stretches], 0, [x.clear.sum() for x in stretches])
    wall = fit_wall(across, pieces, axis.radius_px / unit + 0.3)
    if not (wall.misfit < MOST_MISFIT and wall.surprise < MOST_SURPRISE):
        raise NoCatheter("no catheter")
    if _unevenness(across, pieces, wall.radius) > MOST_UNEVEN:
        raise NoCatheter("uneven")
    if not wall.error < MOST_ERROR:
        raise NoCatheter("uncertain")
    used = np.flatnonzero(clear)
    drawn = np.linspace(used[0], used[-1], (used[-1] - used[0]) // 6).round().astype(int)
    middle, sideways = axis.points[drawn], normals(axis.points)[drawn] * unit
    left, right = (
        _in_frame(middle + sideways * (wall.offset + side * wall.radius), pixel_aspect)
        for side in (-1, 1)
    )
    return Catheter(round(2 * wall.radius * unit, 3), round(100 * wall.error, 1), (left, right))


def _stretch(source: Patch, axis: Axis, unit: float) -> _Stretch:
    fine = min(round(unit), 2)
    half = round(2 * fine * (axis.radius_px / unit + _BESIDE))
    across = np.arange(-half, half + 1) / (2 * fine)
    grid = axis.points[:, None] + normals(axis.points)[:, None] * across * unit
    index = source.to_index(grid).astype(np.complex64)
    # Linear interpolation would add a blur that is not Gaussian, and the width would read 1% high.
    sections = cv2.remap(
        attenuation(source).pixels,
        index.real.copy(),
        index.imag.copy(),
        cv2.INTER_LANCZOS4,
        borderMode=cv2.BORDER_REPLICATE,
    ).astype(float)
    clear = np.asarray(source.holds(grid, 1).all(axis=1))
    if clear.sum() >= _SHORTEST:
        clear[clear] = _unspoiled(sections[clear], across)
    if clear.sum() < _SHORTEST:
        raise NoCatheter("no catheter")
    pieces = np.array([part.mean(axis=0) for part in np.array_split(sections[clear], _PIECES)])
    return _Stretch(axis, across, clear, pieces)


def _unspoiled(sections: Values, across: Values) -> Flags:
    """The sections that no vessel, marker or shadow's edge crosses."""
    ground = np.linalg.qr(np.vander(across, 2))[0]
    flat = sections - sections @ ground @ ground.T
    misfit = smooth(((flat - np.median(flat, axis=0)) ** 2).mean(axis=1), 2)
    return misfit <= _SPOILED * np.quantile(misfit, 0.35)


def _unevenness(across: Values, pieces: Values, radius: float) -> float:
    """The spread of how far the pieces' common shape must be stretched to fit each."""
    shape = pieces.mean(axis=0)
    rise = np.gradient(shape, across) * (np.abs(across) < radius + 2)
    terms = np.stack([across * rise, rise, shape, *np.vander(across, 3).T])
    return float((pieces @ np.linalg.pinv(terms))[:, 0].std(ddof=1))


def _in_frame(points: Points, pixel_aspect: float) -> Outline:
    return as_outline(np.column_stack([points.real, points.imag / pixel_aspect]))
