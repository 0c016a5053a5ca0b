"""The stretch of vessel between two points that a person has clicked."""

import numpy as np

from engine.findings import Outline, Point
from engine.findings.run import Frame
from engine.findings.shapes import as_outline, box_around
from engine.measure.curves import normals, resample, smooth
from engine.measure.patch import cut, rescale
from engine.measure.refusal import Unmeasurable
from engine.measure.vessel import MARGIN_PX, USUAL_FRAME_PX, SegmentLumen

OFF_LUMEN_COST = 30
"""A route leaves the lumen only to cross a throat, not to cut a bend."""
LEAST_ON_LUMEN = 0.5
HALF_WIDTH_PX = 5.0
"""Of the network's pixels: about a coronary artery's radius."""


def stretch_between(
    frame: Frame, clicks: tuple[Point, Point], segment_lumen: SegmentLumen, pixel_aspect: float
) -> Outline:
    """A band along the vessel. Raises Unmeasurable where no vessel joins the two."""
    from skimage.graph import route_through_array  # Slow to import, and no analysis needs it.

    ends = np.array(clicks) @ [1, 1j * pixel_aspect]
    pixel_size = max(max(frame.shape) / USUAL_FRAME_PX, 1.0)
    box = box_around(clicks)
    crop = rescale(cut(frame, box, MARGIN_PX * pixel_size, pixel_aspect), pixel_size)
    lumen = np.asarray(segment_lumen(crop.pixels))
    index = crop.to_index(ends)
    cells = np.clip(np.rint([index.imag, index.real]).T, 0, np.array(lumen.shape) - 1).astype(int)
    rows, columns = np.transpose(route_through_array(1 + OFF_LUMEN_COST * (1 - lumen), *cells)[0])
    if len(rows) < 2 * HALF_WIDTH_PX or np.mean(lumen[rows, columns] > 0.5) < LEAST_ON_LUMEN:
        raise Unmeasurable("no vessel")
    path = resample(smooth(crop.to_plane(columns + 1j * rows), 3.0, degree=1), 2 * pixel_size)
    side = HALF_WIDTH_PX * pixel_size * normals(path)
    band = np.concatenate([path + side, (path - side)[::-1]])
    points = np.column_stack([band.real, band.imag / pixel_aspect])
    return as_outline(np.clip(points, 0, frame.shape[::-1]))
