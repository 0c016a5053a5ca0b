"""Find the vessel that a box means, at a scale that suits the lumen network."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from engine.findings import Box, Outline
from engine.findings.run import Frame
from engine.measure.curves import (
    Flags,
    Points,
    Values,
    arc_length,
    normals,
    ramp,
    run_around,
    smooth,
)
from engine.measure.patch import Patch, cut, rescale
from engine.measure.refusal import Unmeasurable
from engine.measure.sections import Sections, calibre_along, cut_sections
from engine.measure.trace import trace

SegmentLumen = Callable[[Frame], Frame]

THINNEST_CALIBRE_PX = 3.0
SURE_LUMEN = 0.8
"""The network half sees vessels in plain noise; a real one reaches this along its healthy part."""
HEALTHY_CALIBRES = 4.5
"""How far the vessel is followed beyond each end of the lesion."""

# These count the network's pixels.
USUAL_FRAME_PX = 512
MARGIN_PX = 60
SHORTEST_LESION_PX = 70
"""A box with a shorter diagonal may hold only the throat, so the vessel is followed further."""
REGION_SLACK_PX = 6.0
GOOD_CALIBRES_PX = (4.5, 21.0)
"""A vessel outside this range is segmented again, at the scale that gives it the best calibre."""
BEST_CALIBRE_PX = 12.0


@dataclass(frozen=True)
class Vessel:
    source: Patch
    lumen: Patch
    sections: Sections
    in_lesion: Flags
    """The sections in which the MLD may lie."""
    nearness: Values
    """1 for those and their neighbours, falling to 0 where the vessel is followed no further."""


@dataclass(frozen=True)
class _Target:
    """The box's two corners and the region's outline, in the plane."""

    corners: Points
    outline: Points | None

    def holds(self, points: Points, pixel_size: float) -> Flags:
        """The points in the box, less those that a bend brings into it far from the region."""
        offset, half = points - self.corners.mean(), (self.corners[1] - self.corners[0]) / 2
        outside = np.maximum(np.abs(offset.real) - half.real, np.abs(offset.imag) - half.imag)
        if outside.min() > 4 * pixel_size:
            raise Unmeasurable("no vessel")
        # A box of a pixel or two may fall between the points.
        inside = outside <= max(outside.min(), 0)
        if self.outline is not None:
            polygon = np.stack([self.outline.real, self.outline.imag], axis=1).astype(np.float32)
            depth = np.full(len(points), -np.inf)
            depth[inside] = [
                cv2.pointPolygonTest(polygon, (point.real, point.imag), measureDist=True)
                for point in points[inside].tolist()
            ]
            inside &= depth >= min(depth.max(), 0) - REGION_SLACK_PX * pixel_size
        return inside

    def beyond(self, points: Points, inside: Flags, pixel_size: float) -> Values:
        """Each point's distance along the vessel from the lesion."""
        along = arc_length(points)
        first, last = along[inside][[0, -1]]
        return np.maximum(first - along, along - last) - self.spare(pixel_size)

    def spare(self, pixel_size: float) -> float:
        return max(SHORTEST_LESION_PX * pixel_size - abs(self.corners[1] - self.corners[0]), 0) / 2


def find_vessel(
    frame: Frame, box: Box, region: Outline | None, segment_lumen: SegmentLumen, pixel_aspect: float
) -> Vessel:
    to_plane = np.array([1, 1j * pixel_aspect])
    outline = np.array(region) @ to_plane if region else None
    target = _Target(np.reshape(box, (2, 2)) @ to_plane, outline)

    def look(pixel_size: float) -> tuple[Patch, Patch, Points, Values, float]:
        source = cut(frame, box, MARGIN_PX * pixel_size + target.spare(pixel_size), pixel_aspect)
        if not source.pixels.size:
            raise Unmeasurable("no vessel")
        crop = rescale(source, pixel_size)
        lumen = replace(crop, pixels=np.asarray(segment_lumen(crop.pixels), np.float32))
        low, high = lumen.to_index(target.corners).tolist()
        path = trace(lumen.pixels, low, high, None if outline is None else lumen.to_index(outline))
        path = lumen.to_plane(path)
        if len(path) < 4:
            in_view = source.holds(path, 8 * pixel_size).all()
            raise Unmeasurable("no vessel" if in_view else "image edge")
        path = smooth(path, 1.0, degree=1)
        beyond = target.beyond(path, target.holds(path, pixel_size), pixel_size)
        calibre = calibre_along(lumen, path, ramp(beyond / pixel_size, MARGIN_PX, 20))
        return source, lumen, path, beyond, calibre

    pixel_size = max(max(frame.shape) / USUAL_FRAME_PX, 1.0)
    source, lumen, path, beyond, calibre = look(pixel_size)
    better = max(calibre / BEST_CALIBRE_PX, 1.0)
    suits = GOOD_CALIBRES_PX[0] <= calibre / pixel_size <= GOOD_CALIBRES_PX[1]
    if not suits and better != pixel_size:
        pixel_size = better
        source, lumen, path, beyond, calibre = look(pixel_size)
    if np.quantile(lumen.sample(path[None]), 0.75) < SURE_LUMEN:
        raise Unmeasurable("no vessel")
    if calibre < THINNEST_CALIBRE_PX:
        raise Unmeasurable("too thin")

    middle = int(np.argmin(beyond))
    walls = path + normals(path) * np.array([[-0.6], [0.6]]) * calibre
    wanted = source.holds(walls, pixel_size).all(axis=0) & (beyond <= HEALTHY_CALIBRES * calibre)
    if not wanted[middle]:
        raise Unmeasurable("image edge")
    sections = cut_sections(lumen, path[run_around(wanted, middle)], calibre)
    centre = sections.centre + sections.offset_px * sections.normal
    in_lesion = target.holds(centre, pixel_size)
    away = target.beyond(sections.centre, in_lesion, pixel_size) / calibre
    nearness = ramp(away, HEALTHY_CALIBRES, HEALTHY_CALIBRES - 1.5)
    return Vessel(source, lumen, sections, in_lesion, nearness)
