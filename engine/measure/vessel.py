"""Find the vessel that a box means, at a scale that suits the lumen network."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from engine.findings import Box, Outline
from engine.measure import refusal
from engine.measure.curves import Flags, Points, Values, arc_length, ramp, smooth
from engine.measure.patch import Patch, cut, rescale
from engine.measure.sections import Sections, calibre_along, cut_sections
from engine.measure.trace import trace
from engine.run import Frame

SegmentLumen = Callable[[Frame], Frame]

USUAL_FRAME_PX = 512
MARGIN_PX = 60
"""Around the box, in the network's pixels."""
GOOD_CALIBRES_PX = (4.5, 21.0)
"""In the network's pixels. A vessel outside this range is segmented again, at another scale."""
BEST_CALIBRE_PX = 12.0
HEALTHY_CALIBRES = 4.5
"""How far the vessel is followed beyond each end of the lesion."""
THINNEST_CALIBRE_PX = 2.5


@dataclass(frozen=True)
class Vessel:
    source: Patch
    lumen: Patch
    sections: Sections
    in_box: Flags
    beyond: Values
    """Each section's distance along the vessel from the stretch in the box, in calibres."""


def find_vessel(
    frame: Frame, box: Box, region: Outline | None, segment_lumen: SegmentLumen, pixel_aspect: float
) -> Vessel:
    corners = to_plane(((box[0], box[1]), (box[2], box[3])), pixel_aspect)
    outline = to_plane(region, pixel_aspect) if region else None

    def look(pixel_size: float) -> tuple[Patch, Patch, Points, float]:
        source = cut(frame, box, MARGIN_PX * pixel_size, pixel_aspect)
        if not source.pixels.size:
            raise refusal.Unmeasurable(refusal.NO_VESSEL)
        crop = rescale(source, pixel_size)
        lumen = replace(crop, pixels=np.asarray(segment_lumen(crop.pixels), np.float32))
        low, high = lumen.to_index(corners).tolist()
        path = trace(lumen.pixels, low, high, None if outline is None else lumen.to_index(outline))
        if len(path) < 4:
            raise refusal.Unmeasurable(refusal.NO_VESSEL)
        path = smooth(lumen.to_plane(path), 1.0, degree=1)
        beyond = _beyond(path, _in_box(path, corners, 2 * pixel_size)) / pixel_size
        return source, lumen, path, calibre_along(lumen, path, ramp(beyond, MARGIN_PX, 20))

    pixel_size = max(max(frame.shape) / USUAL_FRAME_PX, 1.0)
    source, lumen, path, calibre = look(pixel_size)
    if not GOOD_CALIBRES_PX[0] <= calibre / pixel_size <= GOOD_CALIBRES_PX[1]:
        better = max(calibre / BEST_CALIBRE_PX, 1.0)
        if better != pixel_size:
            source, lumen, path, calibre = look(better)
    if calibre < THINNEST_CALIBRE_PX:
        raise refusal.Unmeasurable(refusal.TOO_THIN)

    near = _beyond(path, _in_box(path, corners, 2 * lumen.pixel_width))
    sections = cut_sections(lumen, path[near <= HEALTHY_CALIBRES * calibre], calibre)
    in_box = _in_box(sections.centre + sections.offset_px * sections.normal, corners, 0)
    return Vessel(source, lumen, sections, in_box, _beyond(sections.centre, in_box) / calibre)


def to_plane(points: Outline, pixel_aspect: float) -> Points:
    return np.array(points) @ np.array([1, 1j * pixel_aspect])


def _in_box(points: Points, corners: Points, slack: float) -> Flags:
    offset, half = points - corners.mean(), (corners[1] - corners[0]) / 2
    inside = (np.abs(offset.real) <= half.real + slack) & (np.abs(offset.imag) <= half.imag + slack)
    if not inside.any():
        raise refusal.Unmeasurable(refusal.NO_VESSEL)
    return inside


def _beyond(points: Points, in_box: Flags) -> Values:
    along = arc_length(points)
    first, last = along[in_box][[0, -1]]
    return np.maximum(np.maximum(first - along, along - last), 0)
