"""One patient's coronary arteries, in three dimensions, filmed from several angles.

The named vessels and their lesions are the same in every view. Twigs are drawn anew for each.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.interpolate import make_interp_spline

from engine.simulator import backgrounds, devices, paths, trees
from engine.simulator.arteries import narrow
from engine.simulator.cine import MM_PER_PIXEL, SimulatedRun, film
from engine.simulator.frames import SimulatedFrame, render
from engine.simulator.imaging import Imaging
from engine.simulator.paths import Values
from engine.simulator.scenes import Scene
from engine.simulator.tubes import Map, Tube, project


@dataclass(frozen=True)
class _Vessel:
    course_mm: tuple[tuple[int, int, int], ...]
    """From its ostium: to the patient's left, forwards, and towards the feet."""
    diameters_mm: tuple[float, float]
    ends: Mapping[str, float]
    """By SYNTAX segment, the share of the vessel's length at which it ends."""
    sites: Mapping[str, float]
    """And at which a lesion is put."""


# The first of each is the trunk, and the others leave the nearest vessel before them.
_LEFT = (
    _Vessel(
        ((0, 0, 0), (12, 1, 0), (25, 13, 0), (39, 29, 8), (52, 43, 30), (61, 51, 58), (62, 52, 80)),
        (4.4, 1.6),
        {"5": 0.09, "6": 0.33, "7": 0.62, "8": 1},
        {"6": 0.19, "7": 0.48, "8": 0.74},
    ),
    _Vessel(
        ((12, 1, 0), (21, -10, 8), (30, -21, 27), (28, -29, 50), (15, -29, 68)),
        (3.4, 1.6),
        {"11": 0.46, "13": 1},
        {"11": 0.19, "13": 0.6},
    ),
    _Vessel(
        ((34, 23, 4), (49, 21, 9), (67, 21, 24), (78, 25, 44)),
        (2.4, 1.2),
        {"9": 1},
        {"9": 0.4},
    ),
    _Vessel(
        ((30, -21, 27), (48, -15, 36), (63, -4, 53), (69, 8, 68)),
        (2.6, 1.3),
        {"12a": 1},
        {"12a": 0.4},
    ),
)
_RIGHT = (
    _Vessel(
        (
            *((0, 0, 0), (-14, 8, 2), (-28, 12, 20), (-30, 6, 48)),
            *((-18, -8, 68), (6, -22, 70), (22, -30, 62), (40, -28, 64)),
        ),
        (4.2, 1.6),
        {"1": 0.24, "2": 0.46, "3": 0.76, "16": 1},
        {"1": 0.14, "2": 0.34, "3": 0.6},
    ),
    _Vessel(((6, -22, 70), (20, -4, 78), (38, 18, 80)), (2.2, 1.2), {"4": 1}, {}),
)
SITES = tuple(segment for vessel in (*_LEFT, *_RIGHT) for segment in vessel.sites)
USUAL_VIEWS = (
    ("left", -25, -25),
    ("left", -10, 35),
    ("left", 35, 25),
    ("right", 35, 0),
    ("right", -30, 0),
)
"""The artery that is injected, and the primary and secondary angles."""

_POINTS = 200
_LESION_MM = 11


@dataclass(frozen=True)
class SimulatedView:
    simulated: SimulatedRun
    angles: tuple[float, float]
    segments: tuple[str, ...]
    """The site of each lesion in the truth of a well-filled frame."""


def simulate_study(
    seed: int,
    lesions: Mapping[str, float],
    views: tuple[tuple[str, float, float], ...] = USUAL_VIEWS,
    frames: int = 16,
) -> list[SimulatedView]:
    """`lesions` gives a DS in per cent for some of `SITES`."""
    if unknown := set(lesions) - set(SITES):
        raise ValueError(f"no lesion can be put in {min(unknown)}; choose from {', '.join(SITES)}")
    rng = np.random.default_rng(seed)
    heart = {
        side: [(vessel, _course(rng, vessel)) for vessel in vessels]
        for side, vessels in (("left", _LEFT), ("right", _RIGHT))
    }
    made = []
    for side, primary, secondary in views:
        scene, _ = _scene(rng, heart[side], _detector_axes(primary, secondary), lesions)
        shown = tuple(site for vessel, _ in heart[side] for site in vessel.sites if site in lesions)
        made.append(SimulatedView(film(rng, scene, frames), (primary, secondary), shown))
    return made


def simulate_named_frame(seed: int) -> tuple[SimulatedFrame, dict[str, Map]]:
    """A well-filled frame from any angle in use, and the pixels that each segment covers."""
    rng = np.random.default_rng(seed)
    vessels = _LEFT if rng.random() < 0.7 else _RIGHT
    _, *usual = USUAL_VIEWS[rng.integers(3) if vessels is _LEFT else rng.integers(3, 5)]
    angles = usual + rng.normal(0, 14, 2)
    lesions = {site: rng.uniform(40, 90) for site in SITES if rng.random() < 0.2}
    courses = [(vessel, _course(rng, vessel)) for vessel in vessels]
    scene, segments = _scene(rng, courses, _detector_axes(*angles), lesions)
    imaging = Imaging(blur_px=rng.uniform(0.6, 1.2), noise=rng.uniform(0.005, 0.02), grain_px=0.5)
    covers = {name: project([tube], paths.SIZE)[1] for name, tube in segments.items()}
    return render(rng, scene, imaging), covers


def _course(rng: Generator, vessel: _Vessel) -> Values:
    knots = np.array(vessel.course_mm, float)
    knots[1:] += rng.normal(0, 1.2, knots[1:].shape)
    along = np.append(0, np.linalg.norm(np.diff(knots, axis=0), axis=1).cumsum())
    steps = np.linspace(0, along[-1], _POINTS)
    bends = np.stack([paths.ripple(rng, steps, 18, 50) for _ in range(3)], axis=1)
    return make_interp_spline(along, knots, k=2)(steps) + bends * steps[:, None] / along[-1]


def _detector_axes(primary: float, secondary: float) -> paths.Path:
    """What takes a point in the patient to one in the image, in pixels."""
    a, b = np.radians([primary, secondary])
    right = np.array([np.cos(a), -np.sin(a), 0])
    down = np.array([np.sin(a) * np.sin(b), np.cos(a) * np.sin(b), np.cos(b)])
    return (right + 1j * down) / MM_PER_PIXEL


def _scene(
    rng: Generator,
    vessels: list[tuple[_Vessel, Values]],
    axes: paths.Path,
    lesions: Mapping[str, float],
) -> tuple[Scene, dict[str, Tube]]:
    segments = {}
    points = np.concatenate([course for _, course in vessels]) @ axes
    middle = complex(*(np.ptp(x) / 2 + x.min() for x in (points.real, points.imag)))
    tree = trees.Tree(rng, rng.uniform(0.45, 0.7) / 12)
    for index, (vessel, course) in enumerate(vessels):
        parent, at = None, 0
        flat = course @ axes - middle + paths.CENTRE
        if index:
            gaps = [np.linalg.norm(other - course[0], axis=1) for _, other in vessels[:index]]
            nearest = int(np.argmin([gap.min() for gap in gaps]))
            parent = tree.arteries[nearest]
            fork = vessels[nearest][1][gaps[nearest].argmin()] @ axes - middle + paths.CENTRE
            at = int(np.abs(parent.healthy.path - fork).argmin())
            flat += parent.healthy.path[at] - flat[0]
        start_px, end_px = (mm / MM_PER_PIXEL for mm in vessel.diameters_mm)
        artery = tree.add(paths.evenly(flat), start_px, end_px, parent, at)
        along = paths.distances(flat)
        ends = along[[round(share * (_POINTS - 1)) for share in (0, *vessel.ends.values())]]
        spans = pairwise(np.searchsorted(paths.distances(artery.healthy.path), ends))
        for name, span in zip(vessel.ends, spans, strict=True):
            segments[name] = artery.healthy.part(*span)
        half = round(_LESION_MM / 2 / np.linalg.norm(course[1] - course[0]))
        for segment in filter(lesions.__contains__, vessel.sites):
            place = round(vessel.sites[segment] * _POINTS)
            at = int(np.abs(paths.distances(artery.healthy.path) - along[place]).argmin())
            # A stretch that runs along the rays is foreshortened.
            length_px = max(along[place + half] - along[place - half], 8)
            artery = narrow(rng, artery, at, length_px, "concentric", lesions[segment])
            tree.keep_clear.append((artery.healthy.path[at], length_px / 2 + 12))
        tree.arteries[-1] = artery
    tree.grow(trees.coronary_habit(rng))
    trunk = tree.arteries[0].lumen.path
    guide = devices.catheter_course(rng, trunk[2], float(np.angle(trunk[3] - trunk[0])))
    chest = backgrounds.chest(rng)
    return Scene(chest, tree.arteries, devices.catheter(rng, guide, filled=True)), segments
