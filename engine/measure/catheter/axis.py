"""Following an even tube from a point near it, by the likeness of its cross-sections.

Lengths are pixels of a frame 512 across.
"""

from dataclasses import dataclass, replace

import numpy as np

from engine.measure.catheter.refusal import NoCatheter
from engine.measure.curves import Points, Values, normals, resample, smooth
from engine.measure.patch import Patch

RADII = np.array([2.0, 2.5, 3, 3.5, 4, 5, 6, 7, 8.5, 10])
"""From 4 French in the widest field of view to 8 French in the narrowest."""
_AIM = 6
"""How far from the tube's axis a click may lie."""
_BESIDE = 4
"""The width of the background on each side that a tube is compared with."""
_LEAST_DEPTH = 0.015
"""In log brightness. The faintest empty catheter in real runs is about twice as dark."""
_STEP = 6
_SWERVE = 3
"""How far the axis may leave its heading in a step."""
_MOVED = 20
"""How far the heart may move a catheter between two frames."""
_ALIKE = 0.88
"""The correlation of a cross-section with the first one's."""
_DEEPER = 1.7
"""How much its depth may change, as it does over bone or where the catheter is foreshortened."""
_BRIDGED = 3
"""This many steps carry the axis under a crossing vessel."""
_STIFFNESS = 9
"""With less smoothing than this, the axis would follow the noise."""

_ACROSS = np.arange(-20.0, 21)
_OFFSETS = np.arange(-_AIM, _AIM + 0.1, 0.5)
_HEADINGS = np.exp(1j * np.linspace(0, np.pi, 24, endpoint=False))


@dataclass(frozen=True)
class Axis:
    points: Points
    """In the plane, a pixel apart."""
    radius_px: float
    """Roughly, in the source's pixel widths."""
    shape: Values
    """The cross-section that was followed, every half pixel, less its mean."""


def _band(low: Values, high: Values) -> Values:
    """Radii by offsets by samples: the weights that average a profile from `low` to `high`."""
    x = _ACROSS - _OFFSETS[:, None]
    cover = np.clip(np.minimum(x - low[:, None, None], high[:, None, None] - x) + 0.5, 0, 1)
    return cover / cover.sum(axis=-1, keepdims=True)


_CORE = _band(-0.85 * RADII, 0.85 * RADII)
_SIDES = np.stack(
    [_CORE - _band(-RADII - _BESIDE, -RADII - 0.5), _CORE - _band(RADII + 0.5, RADII + _BESIDE)]
)


def attenuation(patch: Patch) -> Patch:
    """In which a tube's shadow is the same over bone and lung."""
    pixels = -np.log(np.maximum(patch.pixels, 0) + np.float32(0.02))
    return Patch(pixels, patch.corner, patch.pixel_width, patch.pixel_height)


def follow(depth: Patch, near: complex, reach: float) -> Axis:
    """For up to `reach` each way, in a patch of attenuation. Raises NoCatheter."""
    start, heading, radius = _nearest_tube(depth, near)
    first = _profile(depth, start, heading, 2 * int(radius + _BESIDE), 10)
    # An even shape keeps the axis in the middle, and takes no notice of a sloping background.
    shape = (first + first[::-1]) / 2 - first.mean()
    return Axis(_course(depth, start, heading, shape, reach), radius * depth.pixel_width, shape)


def follow_again(depth: Patch, before: Axis, reach: float) -> Axis:
    """The same tube in a neighbouring frame. Raises NoCatheter."""
    middle = len(before.points) // 2
    sideways = complex(normals(before.points)[middle])
    at, heading = complex(before.points[middle]), sideways / 1j
    aside = _match(depth, at, heading, before.shape, _MOVED)
    if aside is None:
        raise NoCatheter("no catheter")
    start = at + sideways * aside * depth.pixel_width
    return replace(before, points=_course(depth, start, heading, before.shape, reach))


def _course(depth: Patch, start: complex, heading: complex, shape: Values, reach: float) -> Points:
    back, on = (_walk(depth, start, way, shape, reach) for way in (-heading, heading))
    if len(back) + len(on) < 4:
        raise NoCatheter("no catheter")
    points = resample(np.array([*back[::-1], start, *on]), depth.pixel_width)
    return _centred(depth, smooth(points, _STIFFNESS, degree=2), _halves(len(shape) // 2))


def _nearest_tube(depth: Patch, near: complex) -> tuple[complex, complex, float]:
    """The place, heading and radius of what is most clearly darker than both its sides."""
    unit = depth.pixel_width
    strip = (np.arange(-10, 11)[:, None] + 1j * _ACROSS).ravel() * unit
    strips = depth.sample(near + _HEADINGS[:, None] * strip)
    profiles = strips.reshape(len(_HEADINGS), -1, len(_ACROSS)).mean(axis=1)
    darker = (_SIDES @ profiles.T).min(axis=0)
    size, offset, heading = np.unravel_index(darker.argmax(), darker.shape)
    if not darker[size, offset, heading] > _LEAST_DEPTH:
        raise NoCatheter("no catheter")
    along = _HEADINGS[heading]
    return near + 1j * along * _OFFSETS[offset] * unit, along, float(RADII[size])


def _halves(count: int) -> Values:
    """Distances half a pixel apart: this many on each side of 0."""
    return np.arange(-count, count + 1) / 2


def _profile(depth: Patch, at: complex, heading: complex, halves: int, along: int) -> Values:
    strip = np.arange(-along, along + 1)[:, None] + 1j * _halves(halves)
    return depth.sample(at + heading * depth.pixel_width * strip).mean(axis=0)


def _match(
    depth: Patch, at: complex, heading: complex, shape: Values, slack: float
) -> float | None:
    """How far to one side the shape lies, if it is within `slack`."""
    half, shifts = len(shape) // 2, round(2 * slack)
    slope = _halves(half)
    wide = _profile(depth, at, heading, half + shifts, _STEP)
    seen = wide[np.arange(2 * shifts + 1)[:, None] + np.arange(len(shape))]
    seen = seen - seen.mean(axis=1, keepdims=True) - np.outer(seen @ slope / (slope @ slope), slope)
    best = int(((seen - shape) ** 2).sum(axis=1).argmin())
    match, power = seen[best] @ shape, shape @ shape
    alike = match > _ALIKE * np.sqrt(power * seen[best] @ seen[best])
    return (best - shifts) / 2 if alike and 1 / _DEEPER < match / power < _DEEPER else None


def _walk(
    depth: Patch, at: complex, heading: complex, shape: Values, reach: float
) -> list[complex]:
    unit, missed, found = depth.pixel_width, 0, []
    for _ in range(round(reach / _STEP)):
        at += heading * _STEP * unit
        if missed > _BRIDGED or not depth.holds(np.array(at)):
            break
        aside = _match(depth, at, heading, shape, _SWERVE)
        if aside is None:
            missed += 1
            continue
        at += 1j * heading * aside * unit
        heading *= np.exp(0.5j * aside / _STEP / (1 + missed))
        missed = 0
        found.append(at)
    return found


def _centred(depth: Patch, points: Points, across: Values) -> Points:
    """Each cross-section is shifted onto their common shape."""
    for _ in range(2):
        sideways = normals(points) * depth.pixel_width
        seen = depth.sample(points[:, None] + sideways[:, None] * across)
        usual = np.median(seen - seen.mean(axis=1, keepdims=True), axis=0)
        shape = (usual + usual[::-1]) / 2
        rise = np.gradient(shape, across)
        terms = np.stack([-rise, shape, np.ones_like(across), across])
        fitted = seen @ np.linalg.pinv(terms)
        misfit = ((seen - fitted @ terms) ** 2).sum(axis=1)
        weights = 1 / (1 + (misfit / (2 * np.median(misfit) + 1e-12)) ** 2)
        moved = points + sideways * np.clip(fitted[:, 0], -1.5, 1.5)
        points = smooth(moved, _STIFFNESS, weights, degree=2)
    return points
