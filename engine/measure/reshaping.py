"""A measurement as a person changes it: its wall, its ends, or the anchors of its reference.

Each change is a drag from one point of the source image to another, and needs no pixels.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np

from engine.findings import DiameterCurve, Extent, Lesion, Measurement, Point
from engine.findings.shapes import DECIMALS, as_outline, box_around
from engine.measure.curves import Points, Values, normals
from engine.measure.regions import diseased_stretch

Part = Literal["contour", "ends", "reference"]
Span = tuple[float, float]

PULL_CALIBRES = 0.5
PULL_REACH = 1.5
"""A pull fades over half a calibre, or so many times its depth, so the wall stays smooth."""
ANCHOR_CALIBRES = 0.25
"""An anchor reads the mean diameter this far to each side, as one section is noisy."""
LEAST_APART_PX = 2.0
THINNEST_PX = 0.1


def reshape(lesion: Lesion, part: Part, drag: tuple[Point, Point], extent: Extent) -> Lesion:
    """Moves the wall, the end or the anchor that lies nearest the start of the drag."""
    measured, aspect = lesion.measurement, extent.pixel_aspect
    assert measured
    walls, curve = _walls(measured, aspect), measured.curve
    start, end = np.array(drag) @ [1, 1j * aspect]
    span, anchors = curve.lesion_span_px, measured.anchors_px
    if part == "contour":
        walls = _pulled(walls, curve, start, end)
    elif part == "ends":
        span = _moved(span, walls, curve, start, end)
    else:
        anchors = _moved(anchors_of(measured), walls, curve, start, end)
    measured = _figured(measured, walls, span, anchors, aspect)
    region = diseased_stretch(measured, (extent.columns, extent.rows), aspect)
    box = box_around(region)
    # The spread over frames was that of the software's reading.
    lesion = replace(lesion, ds_spread=None, ds_interval=None)
    return replace(lesion, measurement=measured, region=region, box=box)


def anchors_of(measured: Measurement) -> Span:
    """A person's, or else the places beside the lesion at which the lumen meets the reference."""
    if measured.anchors_px:
        return measured.anchors_px
    curve, (start, end) = measured.curve, measured.curve.lesion_span_px
    position = np.array(curve.position_px)
    misfit = np.abs(np.divide(curve.diameter_px, curve.reference_px) - 1)
    wanted = np.array([[start - measured.reference_px * 1.5], [end + measured.reference_px * 1.5]])
    # A calibre along the vessel weighs as much as a misfit of 5%.
    cost = misfit + 0.05 * np.abs(position - wanted) / measured.reference_px
    middle = np.clip(np.searchsorted(position, curve.mld_position_px), 1, len(position) - 1)
    before, after = cost[0, :middle].argmin(), middle + cost[1, middle:].argmin()
    return float(position[before]), float(position[after])


def across(measured: Measurement, position_px: float, pixel_aspect: float) -> tuple[Point, Point]:
    """The line at this position that is twice as wide as the reference, to draw a handle on."""
    curve, centre = measured.curve, _walls(measured, pixel_aspect).mean(axis=0)
    at, normal, half = (
        np.interp(position_px, curve.position_px, values)
        for values in (centre, normals(centre), curve.reference_px)
    )
    one, other = _in_source(np.array([at - half * normal, at + half * normal]), pixel_aspect)
    return one, other


@lru_cache(16)
def _walls(measured: Measurement, pixel_aspect: float) -> Points:
    """Two rows, in the plane."""
    one, other = np.reshape(np.array(measured.lumen) @ [1, 1j * pixel_aspect], (2, -1))
    return np.array([one, other[::-1]])


def _in_source(points: Points, pixel_aspect: float) -> tuple[Point, ...]:
    return as_outline(np.column_stack([points.real, points.imag / pixel_aspect]))


def _pulled(walls: Points, curve: DiameterCurve, start: complex, end: complex) -> Points:
    side, index = divmod(int(np.abs(walls - start).argmin()), walls.shape[1])
    gap, normal = walls[side] - walls[1 - side], normals(walls.mean(axis=0))
    # Where the walls touch, they do not say which way is out.
    normal *= np.sign((gap * normal.conj()).real.sum())
    outward = np.where(np.abs(gap) > THINNEST_PX, gap / np.maximum(np.abs(gap), 1e-9), normal)
    depth = ((end - start) * outward[index].conj()).real
    reach = max(PULL_CALIBRES * curve.reference_px[index], PULL_REACH * abs(depth))
    away = (np.array(curve.position_px) - curve.position_px[index]) / reach
    shift = np.maximum(depth * np.exp(-0.5 * away**2), np.minimum(THINNEST_PX - np.abs(gap), 0))
    pulled = walls.copy()
    pulled[side] += shift * outward
    return pulled


def _moved(pair: Span, walls: Points, curve: DiameterCurve, start: complex, end: complex) -> Span:
    """The two never pass each other."""
    first, last = curve.position_px[0], curve.position_px[-1]
    positions = np.linspace(first, last, 8 * len(curve.position_px))
    centre = np.interp(positions, curve.position_px, walls.mean(axis=0))
    was, to = (round(float(positions[np.abs(centre - x).argmin()]), DECIMALS) for x in (start, end))
    low, high = pair
    if abs(was - low) <= abs(was - high):
        return max(min(to, high - LEAST_APART_PX), first), high
    return low, min(max(to, low + LEAST_APART_PX), last)


def _figured(
    measured: Measurement, walls: Points, span: Span, anchors: Span | None, pixel_aspect: float
) -> Measurement:
    curve = measured.curve
    position, reference = np.array(curve.position_px), np.array(curve.reference_px)
    # The record's walls are rounded, so only what has moved is read from them.
    widening = np.abs(np.diff(walls, axis=0)) - np.abs(
        np.diff(_walls(measured, pixel_aspect), axis=0)
    )
    diameter = np.maximum(np.array(curve.diameter_px) + widening[0], 0)
    if anchors:
        reference = _through(anchors, position, diameter, measured.reference_px)
    outside = np.maximum(np.maximum(span[0] - position, position - span[1]), 0)
    throat = int(np.where(outside == outside.min(), diameter, np.inf).argmin())
    mld = round(float(diameter[throat]), 3)
    one_wall, other_wall = _in_source(walls[:, throat], pixel_aspect)
    is_downstream = measured.proximal_reference_px is not None
    ends = np.round(np.interp(span, position, reference), 3).tolist()
    return Measurement(
        measured.method,
        mld_px=mld,
        # Where nothing is narrowed, DS is not to be negative.
        reference_px=max(round(float(reference[throat]), 3), mld),
        length_px=round(span[1] - span[0], DECIMALS),
        mld_line=(one_wall, other_wall),
        lumen=_in_source(np.concatenate([walls[0], walls[1, ::-1]]), pixel_aspect),
        curve=DiameterCurve(
            curve.position_px,
            tuple(np.round(diameter, DECIMALS).tolist()),
            tuple(np.round(reference, DECIMALS).tolist()),
            curve.position_px[throat],
            span,
        ),
        proximal_reference_px=ends[0] if is_downstream else None,
        distal_reference_px=ends[1] if is_downstream else None,
        anchors_px=anchors,
    )


def _through(anchors: Span, position: Values, diameter: Values, calibre_px: float) -> Values:
    """Straight between the lumen's diameters at the anchors, and level beyond them."""
    around = np.linspace(-1, 1, 5) * ANCHOR_CALIBRES * calibre_px
    widths = [np.interp(anchor + around, position, diameter).mean() for anchor in anchors]
    return np.interp(position, anchors, np.maximum(widths, THINNEST_PX))
