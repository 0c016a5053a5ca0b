"""Curves in the image plane. A point is the complex number x + iy, in pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

Path = NDArray[np.complex128]
Values = NDArray[np.float64]

SIZE = 512
"""Scenes are laid out in a square of this many pixels."""
CENTRE = SIZE * (0.5 + 0.5j)
STEP_PX = 2.0


def direction(angle: float) -> complex:
    return complex(np.exp(1j * angle))


def anywhere(rng: Generator, margin_px: float = 0.0) -> complex:
    return complex(*rng.uniform(margin_px, SIZE - margin_px, 2))


def side(rng: Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


def distances(path: Path) -> Values:
    """How far along the path each point lies."""
    return np.concatenate([[0.0], np.abs(path[1:] - path[:-1]).cumsum()])


def tangents(path: Path) -> Path:
    padded = np.concatenate([path[:1], path, path[-1:]])
    steps = padded[2:] - padded[:-2]
    return np.asarray(steps / np.maximum(np.abs(steps), 1e-9), np.complex128)


def inside(path: Path, margin_px: float) -> NDArray[np.bool_]:
    offset = path - CENTRE
    return np.maximum(np.abs(offset.real), np.abs(offset.imag)) < SIZE / 2 - margin_px


def ripple(rng: Generator, along_px: Values, shortest_px: float, longest_px: float) -> Values:
    """Smooth random values of unit variance, with wavelengths in the given range."""
    draws = rng.random((2, 4, 1))
    wavelengths = shortest_px * (longest_px / shortest_px) ** draws[0]
    return np.sin(2 * np.pi * (along_px / wavelengths + draws[1])).sum(axis=0) / np.sqrt(2)


def evenly(path: Path) -> Path:
    along = distances(path)
    return np.interp(np.linspace(0, along[-1], int(along[-1] / STEP_PX) + 2), along, path)


def through(points: Sequence[complex] | Path) -> Path:
    """A smooth path through the points."""
    knots = np.asarray(points, np.complex128)
    along = distances(knots)
    spline = make_interp_spline(along, knots, k=min(2, len(knots) - 1))
    return evenly(spline(np.linspace(0, along[-1], int(along[-1] / STEP_PX) + 2)))


def meander(rng: Generator, path: Path, amplitude_px: float) -> Path:
    """The path with sideways bends that grow from nothing at its start."""
    along = distances(path)
    growth = np.minimum(along / 60, 1) * (0.4 + along / along[-1])
    return evenly(path + 1j * tangents(path) * amplitude_px * growth * ripple(rng, along, 50, 200))


def wander(
    rng: Generator,
    start: complex,
    heading: float,
    length_px: float,
    *,
    turn: float = 0.0,
    sway: float = 0.3,
    wavelength_px: float = 60.0,
    step_px: float = STEP_PX,
) -> Path:
    """A path that turns by `turn` radians in all and sways about that by `sway` radians."""
    along = np.arange(max(int(length_px / step_px), 4), dtype=np.float64) * step_px
    swaying = sway * ripple(rng, along, wavelength_px / 2, wavelength_px * 2.5)
    swaying -= swaying[0] * np.exp(-along / 15)
    steps = step_px * np.exp(1j * (heading + turn * along / along[-1] + swaying))
    return start + steps.cumsum() - steps[0]


def ellipse(centre: complex, long_px: float, short_px: float, angle: float) -> Path:
    """A closed path with the given half axes."""
    around = np.linspace(0, 2 * np.pi, max(int(2.5 * long_px), 16))
    return centre + direction(angle) * (long_px * np.cos(around) + 1j * short_px * np.sin(around))


def as_xy(path: Path) -> Values:
    return np.stack([path.real, path.imag], axis=-1)
