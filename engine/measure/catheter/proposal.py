"""Finding the catheter in a run: an even tube that comes in from the image's edge, and stays.

Lengths are pixels of a frame 512 across.
"""

from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from engine.findings.run import Run
from engine.findings.shapes import Point
from engine.measure.catheter.axis import attenuation, follow
from engine.measure.catheter.refusal import NoCatheter
from engine.measure.catheter.width import REACH, measure_catheter, unit_px
from engine.measure.curves import Points
from engine.measure.patch import Patch, rescale

_FRAMES = 8
_EMPTIEST = 3
"""A catheter shows in one of this many emptiest frames. An artery shows only while it is filled."""
_WIDEST = 14
"""7 French in a narrow field of view. A wider tube is more often the left main artery."""
_SEEDS = 8
_BORDER = 50
"""The collimator may hide this much of each side."""
_LONGEST = 400
"""A longer tube is a lead, or the catheter's way up the descending aorta, far behind the heart."""
_SAME_ENTRY = 35
_AGREEMENT = 0.03


@dataclass(frozen=True)
class _Sighting:
    frame_index: int
    entry: complex
    point: Point


def propose_catheter(run: Run) -> tuple[int, Point] | None:
    """A frame's index, from 0, and a point at which `measure_catheter` gives a width."""
    indices = np.unique(np.linspace(0, len(run.frames) - 1, _FRAMES).round().astype(int)).tolist()
    filling, seen = {}, []
    for index in indices:
        frame, aspect = run.frames[index], run.pixel_aspect
        depth = attenuation(rescale(Patch(frame, 0j, 1.0, aspect), unit_px(frame, aspect)))
        ridges = _ridges(depth)
        filling[index] = float(np.square(ridges).mean())
        seen += _sightings(depth, _darkest_tubes(depth, ridges), index, aspect)
    emptiest = sorted(indices, key=filling.__getitem__)[:_EMPTIEST]
    while seen:
        tubes = [[x for x in seen if abs(x.entry - one.entry) < _SAME_ENTRY] for one in seen]
        tube = max(tubes, key=lambda tube: len({x.frame_index for x in tube}))
        if best := _most_typical(run, tube, emptiest):
            return best.frame_index, best.point
        seen = [x for x in seen if x not in tube]
    return None


def _most_typical(run: Run, tube: list[_Sighting], emptiest: list[int]) -> _Sighting | None:
    """The sighting nearest the tube's usual width, if the tube is a catheter."""
    if not any(x.frame_index in emptiest for x in tube):
        return None
    measured = {}
    for sighting in tube:
        with suppress(NoCatheter):
            measured[sighting] = measure_catheter(run, sighting.frame_index, sighting.point)
    widest = _WIDEST * unit_px(run.frames[0], run.pixel_aspect)
    measured = {x: catheter for x, catheter in measured.items() if catheter.width_px < widest}
    if not measured:
        return None
    widths, errors = np.array([(x.width_px, x.error_percent) for x in measured.values()]).T
    alike = np.abs(widths / np.median(widths) - 1) < _AGREEMENT
    frames = {x.frame_index for x, agrees in zip(measured, alike, strict=True) if agrees}
    if alike.mean() < 0.6 or len(frames) < min(len(run.frames), 2) or frames.isdisjoint(emptiest):
        return None
    usual = np.average(widths[alike], weights=errors[alike] ** -2)
    return list(measured)[np.abs(widths - usual).argmin()]


def _sightings(depth: Patch, courses: list[Points], index: int, aspect: float) -> list[_Sighting]:
    found = []
    for course in courses:
        for inwards in (course, course[::-1]):
            if _enters(depth, inwards):
                # Near its tip, the catheter is as far from the source as the arteries are.
                at = complex(inwards[-min(len(inwards) // 2, REACH)])
                point = round(at.real, 1), round(at.imag / aspect, 1)
                found.append(_Sighting(index, complex(inwards[0]) / depth.pixel_width, point))
                break
    return found


def _enters(depth: Patch, course: Points) -> bool:
    """Whether it comes in from the top or a side. What leaves at the bottom is an artery."""
    heading = course[0] - course[min(len(course) - 1, 20)]
    beyond = course[0] + heading / abs(heading) * _BORDER * depth.pixel_width
    above_the_bottom = course[0].imag < 0.75 * len(depth.pixels) * depth.pixel_height
    return bool(len(course) < _LONGEST and above_the_bottom and not depth.holds(beyond))


def _ridges(depth: Patch) -> np.ndarray:
    """How much darker than their surroundings things up to a catheter's width are."""
    soft = cv2.GaussianBlur(depth.pixels, (0, 0), 1.5)
    return cv2.morphologyEx(soft, cv2.MORPH_TOPHAT, np.ones((_WIDEST + 3,) * 2, np.uint8))


def _darkest_tubes(depth: Patch, ridges: np.ndarray) -> list[Points]:
    """The axes of those near the image's top and sides."""
    ridges = ridges.copy()
    ridges[2 * _BORDER :, 2 * _BORDER : -2 * _BORDER] = ridges[len(ridges) * 3 // 4 :] = 0
    ridges[:12] = ridges[:, :12] = ridges[:, -12:] = 0
    courses = []
    for _ in range(_SEEDS):
        row, column = np.unravel_index(ridges.argmax(), ridges.shape)
        taken = depth.to_plane(np.array([column + 1j * row]))
        with suppress(NoCatheter):
            courses.append(follow(depth, taken[0], _LONGEST).points)
            taken = np.append(taken, courses[-1][::8])
        for at in depth.to_index(taken):
            cv2.circle(ridges, (round(at.real), round(at.imag)), 16, (0,), -1)
    return courses
