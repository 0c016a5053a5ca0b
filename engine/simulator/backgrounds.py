"""What lies behind the arteries: chests, skulls and limbs, and the edge of the field."""

import cv2
import numpy as np
from numpy.random import Generator

from engine.findings.run import Frame
from engine.simulator.imaging import blurred
from engine.simulator.paths import (
    CENTRE,
    SIZE,
    Path,
    anywhere,
    as_xy,
    direction,
    ellipse,
    side,
    wander,
)
from engine.simulator.tubes import Map

_SHRINK = 3
"""Backgrounds are soft, so they are drawn this many times smaller."""
_SMALL = SIZE // _SHRINK + 1


def resized(image: Map, size: int) -> Map:
    return np.asarray(cv2.resize(image, (size, size), interpolation=cv2.INTER_CUBIC))


def clouds(rng: Generator, cells: int) -> Map:
    """Smooth random values of about unit variance, with `cells` features across."""
    return resized(rng.standard_normal((cells, cells), np.float32), _SMALL)


def shadow(paths: list[Path], softness_px: float, width_px: float | None = None) -> Map:
    """The paths as filled shapes or, given a width, as lines."""
    canvas = np.zeros((_SMALL, _SMALL), np.uint8)
    polygons = [(as_xy(path) * 16 * _SMALL / SIZE).astype(np.int32) for path in paths]
    if width_px is None:
        cv2.fillPoly(canvas, polygons, 255, cv2.LINE_AA, 4)
    else:
        cv2.polylines(canvas, polygons, False, 255, max(int(width_px / _SHRINK), 1), cv2.LINE_AA, 4)
    return blurred(canvas * np.float32(1 / 255), softness_px / _SHRINK)


def chest(rng: Generator) -> Frame:
    centre, (long_px, short_px) = anywhere(rng, 150), rng.uniform(200, 330, 2)
    heart = shadow([ellipse(centre, long_px, short_px, rng.random())], 8)
    lung = 0.022 * clouds(rng, 36) + 0.014 * clouds(rng, 80)
    depth = rng.uniform(0, 0.5) * heart + rng.uniform(0.3, 1.6) * lung * (1 - 0.65 * heart)
    if rng.random() < 0.7:
        dome = ellipse(complex(rng.uniform(0, SIZE), rng.uniform(500, 760)), 360, 290, 0)
        depth += rng.uniform(0.15, 0.6) * shadow([dome], rng.uniform(2, 7))
    for most in (0.11, 0.04):
        depth += rng.uniform(0, most) * _ribs(rng) * (1 - 0.5 * heart + 0.3 * clouds(rng, 5))
    depth += rng.uniform(0.005, 0.025) * clouds(rng, 26)
    if rng.random() < 0.6:
        depth += rng.uniform(0.1, 0.35) * _spine(rng)
    return _lit(rng, depth)


def skull(rng: Generator, vault: Path) -> Frame:
    centre = complex(vault.mean())
    depth = rng.uniform(0.1, 0.7) * shadow([vault], rng.uniform(4, 12))
    for shrink in (1.0, rng.uniform(0.92, 0.97)):
        table = centre + (vault - centre) * shrink
        depth += rng.uniform(0.1, 0.4) * shadow([table], 3, rng.uniform(5, 14))
    base = centre + 1j * rng.uniform(60, 190)
    ridges = [
        wander(rng, base + start, rng.uniform(0, 7), 170, sway=0.6, wavelength_px=220)
        for start in rng.normal(0, (110, 50), (rng.integers(4, 16), 2)) @ [1, 1j]
    ]
    depth += rng.uniform(0.05, 0.3) * shadow(ridges, rng.uniform(2, 5), rng.uniform(3, 12))
    depth += rng.uniform(0.1, 0.7) * shadow([ellipse(base + 40j, 190, 55, rng.normal(0, 0.3))], 14)
    apart = rng.uniform(20, 95)
    hollows = [
        ellipse(base - 40j + x, rng.uniform(30, 62), rng.uniform(30, 62), 0)
        for x in (-apart, apart)
    ]
    depth += rng.uniform(0, 0.3) * (shadow(hollows, 3, 6) - shadow(hollows, 6))
    if rng.random() < 0.4:
        teeth = [ellipse(base + 130j + 24 * n, 24, 9, 1.57) for n in range(-4, 5)]
        depth += rng.uniform(0.2, 0.9) * shadow(teeth, 2)
    return _lit(rng, depth + rng.uniform(0.01, 0.05) * clouds(rng, 50))


def limb(rng: Generator, heading: float) -> Frame:
    along = direction(heading)
    flesh = CENTRE + along * np.array([-500, 500])
    depth = rng.uniform(0.2, 0.9) * shadow([flesh], 20, rng.uniform(260, 560))
    for _ in range(rng.integers(1, 3)):
        start = CENTRE + along * complex(-400, rng.uniform(-130, 130))
        bone = wander(rng, start, heading, 800, sway=0.03, wavelength_px=400)
        width = rng.uniform(30, 100)
        marrow = rng.uniform(0.3, 0.6) * shadow([bone], 4, width * 0.55)
        depth += rng.uniform(0.2, 0.7) * (shadow([bone], 2.5, width) - marrow)
        if rng.random() < 0.3:
            joint = ellipse(bone[rng.integers(100, 300)], width, width * 0.8, heading)
            depth += rng.uniform(0.1, 0.4) * shadow([joint], 3)
    return _lit(rng, depth + 0.01 * clouds(rng, 60))


def subtracted(rng: Generator, anatomy: Frame) -> Frame:
    """Flat light grey, with the edges that a slight movement since the mask frame leaves."""
    moved = np.roll(anatomy, rng.integers(-2, 3, 2), (0, 1))
    return np.float32(rng.uniform(0.5, 0.92)) + np.float32(rng.random()) * (moved - anatomy)


def field_edge(rng: Generator) -> Map:
    """The share of the beam that passes the collimator: all, a rectangle, or a disc."""
    draw = rng.random()
    if draw < 0.5:
        return np.ones((SIZE, SIZE), np.float32)
    if draw < 0.85:
        left, top, right, bottom = rng.uniform(-15, 40, 4)
        x, y = np.array([left, SIZE - right]), np.array([top, SIZE - bottom])
        field = x[[0, 1, 1, 0]] + 1j * y[[0, 0, 1, 1]]
    else:
        radius = rng.uniform(250, 310)
        field = ellipse(CENTRE, radius, radius, 0)
    return resized(1 - rng.uniform(0.5, 1) * (1 - shadow([field], rng.uniform(1, 6))), SIZE)


def _ribs(rng: Generator) -> Map:
    heading = side(rng) * rng.uniform(0.2, 1.1)
    pitch, width = rng.uniform(120, 190), rng.uniform(36, 66)
    start = CENTRE + direction(heading) * complex(-420, rng.uniform(0, pitch))
    rib = wander(rng, start, heading - 0.4, 850, turn=0.8, sway=0.02, step_px=25)
    ribs = [rib + 1j * direction(heading) * pitch * n for n in range(-3, 4)]
    return shadow(ribs, 2.5, width) - 0.45 * shadow(ribs, 4, width * 0.6)


def _spine(rng: Generator) -> Map:
    down, pitch = direction(rng.normal(0, 0.1)) * 1j, rng.uniform(70, 105)
    middle = anywhere(rng).real + CENTRE.imag * 1j + down * rng.uniform(0, pitch)
    body = np.array([-1 - 1j, -0.84j, 1 - 1j, 0.9, 1 + 1j, 0.84j, -1 + 1j, -0.9, -1 - 1j])
    body = (body.real * 0.42 + 0.68j * body.imag) * pitch * down
    centres = middle + down * pitch * np.arange(-4, 5)
    bodies = [centre + body + complex(*rng.normal(0, 3, 2)) for centre in centres]
    pedicles = [ellipse(at + x * pitch, 16, 10, 1.57) for at in centres for x in (-0.4, 0.4)]
    column = shadow([centres], 10, 1.3 * pitch)
    return 0.7 * column + 0.3 * shadow(bodies, 4) + 0.3 * shadow(bodies + pedicles, 3, 4)


def _lit(rng: Generator, depth: Map) -> Frame:
    depth = depth + rng.uniform(0.03, 0.14) * clouds(rng, 4) + 0.03 * clouds(rng, 12)
    light = rng.uniform(0.33, 0.62) * np.exp(depth.mean() - depth)
    # Systems compress the highlights, so that lung does not burn out.
    return resized(np.tanh(light * 1.1), SIZE)
