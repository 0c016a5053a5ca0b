"""Find the vessel that a box means, at a scale that suits the lumen network."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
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
SHORTEST_LESION_PX = 70
GOOD_CALIBRES_PX = (4.5, 21.0)
"""In the network's pixels. A vessel outside this range is segmented again, at another scale."""
BEST_CALIBRE_PX = 12.0
HEALTHY_CALIBRES = 4.5
"""How far the vessel is followed beyond each end of the lesion."""
THINNEST_CALIBRE_PX = 3.0
REGION_SLACK_PX = 6.0


@dataclass(frozen=True)
class Vessel:
    source: Patch
    lumen: Patch
    sections: Sections
    in_lesion: Flags
    """The sections in which the MLD may lie."""
    nearness: Values
    """1 for those and their neighbours, falling to 0 where the vessel is followed no further."""


def find_vessel(
    frame: Frame, box: Box, region: Outline | None, segment_lumen: SegmentLumen, pixel_aspect: float
) -> Vessel:
    corners = _to_plane(((box[0], box[1]), (box[2], box[3])), pixel_aspect)
    outline = _to_plane(region, pixel_aspect) if region else None

    def look(pixel_size: float) -> tuple[Patch, Patch, Points, Values, float]:
        # A box may be shorter than its lesion, and the healthy vessel further off.
        spare = max(SHORTEST_LESION_PX * pixel_size - abs(corners[1] - corners[0]), 0) / 2
        source = cut(frame, box, MARGIN_PX * pixel_size + spare, pixel_aspect)
        if not source.pixels.size:
            raise refusal.Unmeasurable(refusal.NO_VESSEL)
        crop = rescale(source, pixel_size)
        lumen = replace(crop, pixels=np.asarray(segment_lumen(crop.pixels), np.float32))
        low, high = lumen.to_index(corners).tolist()
        path = trace(lumen.pixels, low, high, None if outline is None else lumen.to_index(outline))
        if len(path) < 4:
            raise refusal.Unmeasurable(refusal.NO_VESSEL)
        path = smooth(lumen.to_plane(path), 1.0, degree=1)
        beyond = _beyond(path, _in_lesion(path, corners, outline, pixel_size)) - spare
        calibre = calibre_along(lumen, path, ramp(beyond / pixel_size, MARGIN_PX, 20))
        return source, lumen, path, beyond, calibre

    pixel_size = max(max(frame.shape) / USUAL_FRAME_PX, 1.0)
    source, lumen, path, beyond, calibre = look(pixel_size)
    if not GOOD_CALIBRES_PX[0] <= calibre / pixel_size <= GOOD_CALIBRES_PX[1]:
        better = max(calibre / BEST_CALIBRE_PX, 1.0)
        if better != pixel_size:
            source, lumen, path, beyond, calibre = look(better)
    if calibre < THINNEST_CALIBRE_PX:
        raise refusal.Unmeasurable(refusal.TOO_THIN)

    near = beyond <= HEALTHY_CALIBRES * calibre
    sections = cut_sections(lumen, path[near], calibre)
    middle = sections.centre + sections.offset_px * sections.normal
    in_lesion = _in_lesion(middle, corners, outline, lumen.pixel_width)
    beyond = np.interp(
        np.linspace(0, 1, len(middle)), np.linspace(0, 1, near.sum()), beyond[near] / calibre
    )
    return Vessel(
        source, lumen, sections, in_lesion, ramp(beyond, HEALTHY_CALIBRES, HEALTHY_CALIBRES - 1.5)
    )


def _to_plane(points: Outline, pixel_aspect: float) -> Points:
    return np.array(points) @ np.array([1, 1j * pixel_aspect])


def _in_lesion(points: Points, corners: Points, outline: Points | None, pixel_size: float) -> Flags:
    """The points in the box, leaving out what a bend brings into it far from the region."""
    offset, half = points - corners.mean(), (corners[1] - corners[0]) / 2
    outside = np.maximum(np.abs(offset.real) - half.real, np.abs(offset.imag) - half.imag)
    if outside.min() > 4 * pixel_size:
        raise refusal.Unmeasurable(refusal.NO_VESSEL)
    # A box of a pixel or two may fall between the points.
    inside = outside <= max(outside.min(), 0)
    if outline is not None:
        polygon = np.stack([outline.real, outline.imag], axis=1).astype(np.float32)
        depth = np.full(len(points), -np.inf)
        depth[inside] = [
            cv2.pointPolygonTest(polygon, (point.real, point.imag), measureDist=True)
            for point in points[inside].tolist()
        ]
        inside &= depth >= min(depth.max(), 0) - REGION_SLACK_PX * pixel_size
    return inside


def _beyond(points: Points, in_lesion: Flags) -> Values:
    along = arc_length(points)
    first, last = along[in_lesion][[0, -1]]
    return np.maximum(np.maximum(first - along, along - last), 0)
