"""One vessel with one lesion, for judging measurements."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from engine.findings.run import Frame
from engine.simulator import backgrounds, paths
from engine.simulator.arteries import (
    LENGTH_IN_DIAMETERS,
    SHAPES,
    Artery,
    LesionShape,
    TrueLesion,
    narrow,
)
from engine.simulator.frames import render
from engine.simulator.imaging import Imaging
from engine.simulator.scenes import Scene
from engine.simulator.tubes import Map, Tube

Range = tuple[float, float]


@dataclass(frozen=True)
class VesselRanges:
    """Each value is drawn evenly from its range. A DS of (0, 0) gives a healthy tube."""

    size: int = 256
    reference_px: Range = (8, 18)
    ds_percent: Range = (30, 80)
    shapes: tuple[LesionShape, ...] = SHAPES
    blur_px: Range = (0.5, 1.0)
    noise: Range = (0.006, 0.02)
    grain_px: Range = (0, 0.7)
    sharpening: Range = (0, 0)
    attenuation: Range = (0.25, 0.7)
    """Through the middle of the healthy vessel."""
    taper: Range = (0, 0.2)
    """The share of its diameter that the vessel loses in 100 px."""
    sway: Range = (0.05, 0.4)
    """The standard deviation of its heading, in radians."""
    depth_ratio: Range = (1, 1)
    """The lumen's depth over its width at the MLD."""
    branch_chance: float = 0.0
    """Of a side branch leaving just beyond the lesion."""
    crossing_chance: float = 0.0
    """Of another vessel crossing just beyond the lesion."""


@dataclass(frozen=True)
class SimulatedVessel:
    frame: Frame
    lumen: Map
    """The share of each pixel that any vessel covers."""
    truth: TrueLesion
    """For a healthy tube, the stretch in the middle, with a DS of 0."""
    shape: LesionShape
    imaging: Imaging


def simulate_vessel(
    seed: int, ranges: VesselRanges | None = None, background: Frame | None = None
) -> SimulatedVessel:
    """A vessel across a square image, with its lesion near the middle."""
    rng, ranges = np.random.default_rng(seed), ranges or VesselRanges()
    size = ranges.size
    if background is not None and background.shape != (size, size):
        raise ValueError(f"the background must be {size} x {size} pixels, like the image")
    reference_px = rng.uniform(*ranges.reference_px)
    shape = ranges.shapes[rng.integers(len(ranges.shapes))]
    length_px = min(reference_px * rng.uniform(*LENGTH_IN_DIAMETERS[shape]), size / 2)

    sway, heading = rng.uniform(*ranges.sway), rng.uniform(0, 2 * np.pi)
    path = paths.wander(
        rng, 0, heading, 2 * size, sway=sway, wavelength_px=140 + 6 * reference_px, step_px=1
    )
    middle = len(path) // 2
    path += complex(*(size / 2 + rng.uniform(-4, 4, 2))) - path[middle]
    taper = (1 - rng.uniform(*ranges.taper)) ** ((np.arange(len(path)) - middle) / 100)
    opacity = np.full(len(path), rng.uniform(*ranges.attenuation) / reference_px)
    healthy = Tube(path, reference_px / 2 * np.minimum(taper, 1.6), opacity)
    ds_percent, depth_ratio = rng.uniform(*ranges.ds_percent), rng.uniform(*ranges.depth_ratio)
    artery = narrow(
        rng, Artery(healthy, healthy), middle, length_px, shape, ds_percent, depth_ratio
    )

    imaging = Imaging(
        blur_px=rng.uniform(*ranges.blur_px),
        noise=rng.uniform(*ranges.noise),
        grain_px=rng.uniform(*ranges.grain_px),
        sharpening=rng.uniform(*ranges.sharpening),
    )
    chest = backgrounds.resized(backgrounds.chest(rng), max(size, paths.SIZE))
    top, left = rng.integers(len(chest) - size + 1, size=2)
    if background is None:
        background = chest[top : top + size, left : left + size]
    arteries = [artery]
    for crosses, chance in ((False, ranges.branch_chance), (True, ranges.crossing_chance)):
        if rng.random() < chance:
            gap_px = length_px / 2 + reference_px * rng.uniform(1, 3)
            at = int(np.clip(middle + paths.side(rng) * gap_px, 0, len(path) - 2))
            arteries.append(_neighbour(rng, healthy, at, size, crosses=crosses))
    rendered = render(rng, Scene(background, arteries), imaging)
    return SimulatedVessel(rendered.frame, rendered.lumen, rendered.lesions[0], shape, imaging)


def _neighbour(rng: Generator, vessel: Tube, at: int, size: int, *, crosses: bool) -> Artery:
    angle = rng.uniform(0.7, np.pi - 0.7) if crosses else rng.uniform(0.6, 1.3)
    heading = float(np.angle(vessel.path[at + 1] - vessel.path[at])) + paths.side(rng) * angle
    path = paths.wander(rng, 0, heading, 2 * size, sway=0.1, wavelength_px=200)
    path += vessel.path[at] - path[len(path) // 2 if crosses else 0]
    radius = vessel.radius_px[at] * rng.uniform(0.35, 0.8)
    even = np.ones(len(path))
    joined = 0 if crosses else int(2 * (vessel.radius_px[at] + radius) / paths.STEP_PX) + 2
    tube = Tube(path, radius * even, vessel.opacity[at] * even, joined)
    return Artery(tube, tube)
