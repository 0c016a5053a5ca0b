"""Catheters, wires, balloons and leads."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from engine.simulator import paths
from engine.simulator.paths import SIZE, Path, anywhere, direction, distances, ellipse, side, wander
from engine.simulator.tubes import Tube, rod


def catheter_course(rng: Generator, tip: complex, heading: float) -> Path:
    """From a tip that points along `heading`, back around a bend and out of the image."""
    back = -direction(heading)
    elbow = tip + back * direction(rng.normal(0, 0.25)) * rng.uniform(35, 90)
    away = direction(rng.normal(-np.pi / 2, 0.55))
    bend = elbow + (back + away * 1.3) * rng.uniform(20, 40)
    beyond = bend + away * 250 + away * direction(rng.normal(0, 0.3)) * 400
    return paths.through([tip, tip + back * 15, elbow, bend, bend + away * 250, beyond])


def catheter(rng: Generator, course: Path, *, filled: bool) -> list[Tube]:
    diameter, density = rng.uniform(5, 11), rng.uniform(0.2, 0.8)
    course = course[np.logical_or.accumulate(paths.inside(course, -70)[::-1])[::-1]]
    if len(course) < 4:
        return []
    tubes = [rod(course, diameter, density)]
    if not filled:
        tubes.append(rod(course, diameter * 0.7, -density * rng.uniform(0.3, 0.7)))
    if rng.random() < 0.3:
        tubes.append(rod(course[:4], diameter, rng.uniform(0.2, 0.8)))
    return tubes


def pigtail(rng: Generator, centre: complex, heading: float) -> list[Tube]:
    """A catheter that arrives along `heading` and ends in a loop."""
    radius, hand = rng.uniform(13, 27), side(rng)
    angle = np.linspace(0, rng.uniform(5, 7.5), 70)
    coil = radius * (1 - 0.035 * angle) * np.exp(1j * angle) - radius
    loop = centre + direction(heading) * (coil.imag - 1j * hand * rng.uniform(0.4, 1) * coil.real)
    course = np.concatenate([loop[:0:-1], catheter_course(rng, centre, heading)])
    return catheter(rng, course, filled=rng.random() < 0.7)


def guide_wire(rng: Generator, course: Path) -> list[Tube]:
    """A faint shaft with a dense tip."""
    diameter = rng.uniform(1.2, 2.4)
    tip = course[-rng.integers(25, 60) :]
    return [rod(course, diameter, rng.uniform(0.06, 0.3)), rod(tip, diameter, rng.uniform(0.3, 1))]


def balloon(rng: Generator, course: Path) -> list[Tube]:
    """An inflated balloon along the course, with its markers and sometimes a lesion's waist."""
    # Pressure straightens it.
    course = 0.6 * course + 0.4 * np.linspace(course[0], course[-1], len(course))
    along, diameter = distances(course), rng.uniform(7, 20)
    shoulder = np.clip(np.minimum(along, along[-1] - along) / (0.8 * diameter), 0.02, 1) ** 0.6
    waist = rng.uniform(0, 0.45) * (rng.random() < 0.35)
    shoulder *= 1 - waist * np.exp(-(((along - along[-1] * rng.uniform(0.35, 0.65)) / 8) ** 2))
    body = rod(course, diameter, rng.uniform(0.15, 0.8))
    inset = min(int(diameter * 0.4), len(course) // 4)
    places = [inset, len(course) - inset - 3] if rng.random() < 0.8 else [len(course) // 2]
    marker_px, density = rng.uniform(2.5, 5), rng.uniform(0.4, 1.3)
    markers = [rod(course[at : at + 3], marker_px, density) for at in places]
    return [replace(body, radius_px=body.radius_px * shoulder), *markers]


def implants(rng: Generator, chance: float) -> list[Tube]:
    """Each kind of wire and lead with the given chance."""
    kinds = (_sternal_wires, _ecg_leads, _pacemaker_leads, _clips)
    return [tube for kind in kinds if rng.random() < chance for tube in kind(rng)]


def loose_devices(rng: Generator) -> list[Tube]:
    """A catheter or a wire that belongs to no artery in the image."""
    course = catheter_course(rng, anywhere(rng, 70), rng.uniform(0, 2 * np.pi))
    if rng.random() < 0.3:
        return guide_wire(rng, course[::-1])
    return catheter(rng, course, filled=rng.random() < 0.4)


def _sternal_wires(rng: Generator) -> list[Tube]:
    diameter, density = rng.uniform(2, 4.5), rng.uniform(0.4, 1.3)
    x, lean, pitch = rng.uniform(30, SIZE - 30), rng.normal(0, 0.2), rng.uniform(75, 135)
    width, openness = rng.uniform(22, 58), rng.uniform(0.15, 0.8)
    tubes = []
    for y in np.arange(rng.uniform(0, 150), SIZE, pitch)[: rng.integers(2, 7)]:
        centre = complex(x + lean * (y - SIZE / 2) + rng.normal(0, 6), y)
        loop = ellipse(centre, width, width * openness, rng.normal(0, 0.3))
        loop += rng.uniform(0, 0.12) * width * np.exp(1j * np.linspace(0, 6 * np.pi, len(loop)))
        knot = loop[rng.integers(len(loop))]
        twist = wander(rng, knot, rng.uniform(0, 7), rng.uniform(14, 40), sway=0.25)
        strand = 1j * paths.tangents(twist) * np.sin(np.arange(len(twist)) * 1.3) * diameter / 2
        tubes += [rod(path, diameter, density) for path in (loop, twist + strand, twist - strand)]
    return tubes


def _ecg_leads(rng: Generator) -> list[Tube]:
    tubes = []
    for _ in range(rng.integers(1, 3)):
        stud, radius = anywhere(rng, 20), rng.uniform(6, 15)
        cable = wander(rng, stud, rng.uniform(0, 7), 620, sway=0.4, wavelength_px=420, step_px=3)
        ring = ellipse(stud, radius, radius * rng.uniform(0.5, 1), rng.uniform(0, 3))
        tubes += [
            rod(cable, rng.uniform(1.5, 5), rng.uniform(0.1, 0.6)),
            rod(ring, rng.uniform(3, 9), rng.uniform(0.3, 1.2)),
            rod(cable[:9], rng.uniform(5, 10), rng.uniform(0.2, 1)),
        ]
    return tubes


def _pacemaker_leads(rng: Generator) -> list[Tube]:
    tubes = []
    for _ in range(rng.integers(1, 3)):
        tip = complex(rng.uniform(120, 470), rng.uniform(220, 480))
        course = wander(
            rng, tip, rng.normal(2.9, 0.4), 750, turn=rng.uniform(1.5, 3.2), wavelength_px=500
        )
        diameter = rng.uniform(3.5, 8)
        dense = [course[:5], course[11:15]] + ([course[22:90]] if rng.random() < 0.4 else [])
        tubes.append(rod(course, diameter, rng.uniform(0.3, 0.9)))
        tubes += [rod(part, diameter * 1.35, rng.uniform(0.6, 1.4)) for part in dense]
    return tubes


def _clips(rng: Generator) -> list[Tube]:
    row = wander(rng, anywhere(rng, 40), rng.normal(1.5, 0.6), 300, step_px=rng.uniform(25, 60))
    return [
        rod(wander(rng, at, rng.uniform(0, 7), rng.uniform(8, 18), sway=0), 2.6, 1.0) for at in row
    ]
