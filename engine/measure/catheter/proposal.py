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
    seen = [sighting for index in indices for sighting in _sightings(run, index)]
    while seen:
        tubes = [[x for x in seen if abs(x.entry - one.entry) < _SAME_ENTRY] for one in seen]
        # An artery shows only while it is filled.
        tube = max(tubes, key=lambda tube: len({x.frame_index for x in tube}))
        if best := _most_typical(run, tube, least=min(len(indices) // 3, 2)):
            return best.frame_index, best.point
        seen = [x for x in seen if x not in tube]
    return None


def _most_typical(run: Run, tube: list[_Sighting], least: int) -> _Sighting | None:
    """The sighting nearest the tube's mean width, if at least `least` agree with that."""
    measured = {}
    for sighting in tube if len(tube) >= least else ():
        with suppress(NoCatheter):
            measured[sighting] = measure_catheter(run, sighting.frame_index, sighting.point)
    if not measured:
        return None
    widths, errors = np.array([(x.width_px, x.error_percent) for x in measured.values()]).T
    off = np.abs(widths / np.average(widths, weights=errors**-2) - 1)
    agreeing = (off < _AGREEMENT).sum()
    return list(measured)[off.argmin()] if agreeing >= max(least, 0.6 * len(off)) else None


def _sightings(run: Run, index: int) -> list[_Sighting]:
    frame, aspect = run.frames[index], run.pixel_aspect
    depth = attenuation(rescale(Patch(frame, 0j, 1.0, aspect), unit_px(frame, aspect)))
    found = []
    for course in _darkest_tubes(depth):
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


def _darkest_tubes(depth: Patch) -> list[Points]:
    """The axes of those near the image's edge."""
    soft = cv2.GaussianBlur(depth.pixels, (0, 0), 1.5)
    ridges = cv2.morphologyEx(soft, cv2.MORPH_TOPHAT, np.ones((17, 17), np.uint8))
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
