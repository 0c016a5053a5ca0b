"""The outline of a diseased stretch, from its measurement."""

import numpy as np

from engine.findings import Measurement, Outline
from engine.findings.shapes import as_outline


def diseased_stretch(measured: Measurement, size: tuple[int, int], pixel_aspect: float) -> Outline:
    """The measured lesion's stretch at the reference's width, within an image of this size."""
    curve, square = measured.curve, np.array([1, pixel_aspect])
    start, end = curve.lesion_span_px
    places = np.linspace(
        min(start, curve.mld_position_px - 2), max(end, curve.mld_position_px + 2), 24
    )
    line = np.array(measured.centreline) * square
    centre = np.stack([np.interp(places, curve.position_px, axis) for axis in line.T], 1)
    normal = np.gradient(centre, axis=0) @ [[0, 1], [-1, 0]]
    radius = np.interp(places, curve.position_px, curve.reference_px) / 2
    normal *= (radius / np.maximum(np.hypot(*normal.T), 1e-9))[:, None]
    points = np.vstack([centre + normal, (centre - normal)[::-1]]) / square
    return as_outline(np.clip(points, 0, size))
