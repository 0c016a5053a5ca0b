"""What a frame or run shows, laid out but not yet exposed."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from engine.findings.run import Frame
from engine.inference.content import CONTENTS, Content
from engine.simulator import backgrounds, devices, paths, trees
from engine.simulator.arteries import Artery
from engine.simulator.backgrounds import clouds, resized, shadow
from engine.simulator.hard_cases import CASES, Case, add_case, with_diaphragm
from engine.simulator.paths import CENTRE, SIZE, Path, direction, ellipse, side, wander
from engine.simulator.trees import Habit, Tree
from engine.simulator.tubes import Map, Tube


@dataclass(frozen=True)
class Scene:
    background: Frame
    arteries: list[Artery] = field(default_factory=list)
    devices: list[Tube] = field(default_factory=list)
    """These move with the heart."""
    pool: Map | None = None
    """The attenuation of contrast medium outside arteries: a chamber, a sinus, or tissue blush."""


def random_scene(rng: Generator, content: Content | Case) -> Scene:
    if content in CASES:
        return coronary(rng, [rng.uniform(35, 90)], plain=False, case=content)
    if content not in CONTENTS:
        raise ValueError(f"unknown content {content!r}; choose from {', '.join(CONTENTS)}")
    if content == "coronary":
        lesions = rng.uniform(35, 90, rng.choice(4, p=[0.25, 0.4, 0.25, 0.1])).tolist()
        return coronary(rng, lesions, plain=False)
    if content == "other":
        return _head(rng) if rng.random() < 0.7 else _limb(rng)
    return {"no contrast": _no_contrast, "balloon": _balloon, "ventricle": _ventricle}[content](rng)


def coronary(
    rng: Generator, ds_percents: list[float], *, plain: bool, case: Case | None = None
) -> Scene:
    """A `plain` scene has wide, well-filled vessels, and lesions that nothing hides."""
    ostium_px = rng.uniform(16, 19) if plain else rng.uniform(9, 22)
    tree = trees.coronary_trunks(rng, ostium_px, rng.uniform(0.45 if plain else 0.2, 0.7))
    for ds_percent in ds_percents:
        if case:
            add_case(tree, case, ds_percent)
        else:
            trees.add_lesion(tree, ds_percent, plain=plain)
    tree.grow(trees.coronary_habit(rng))
    trunk = tree.arteries[0].lumen.path
    course = _engaged(rng, trunk)
    tubes = devices.catheter(rng, course, filled=rng.random() < 0.8)
    if not plain and rng.random() < 0.15:
        tubes += devices.guide_wire(rng, trunk[: int(len(trunk) * rng.uniform(0.6, 0.95))])
    muscle = shadow([artery.lumen.path[20::6] for artery in tree.arteries[:14]], 22, 40)
    pool = rng.uniform(0, 0.08) * muscle * (1 + 0.3 * clouds(rng, 30))
    if rng.random() < 0.5:
        sinus = ellipse(
            course[12] + 14j, rng.uniform(14, 45), rng.uniform(14, 45), rng.uniform(0, 3)
        )
        pool += rng.uniform(0.05, 0.35) * shadow([sinus], 5) * (1 + 0.3 * clouds(rng, 24))
    background = backgrounds.chest(rng)
    if case == "diaphragm":
        background = with_diaphragm(tree, background)
    return Scene(background, tree.arteries, tubes, resized(pool, SIZE))


def _engaged(rng: Generator, trunk: Path) -> Path:
    """The course of a catheter whose tip lies in the trunk's ostium."""
    return devices.catheter_course(rng, trunk[2], float(np.angle(trunk[3] - trunk[0])))


def _wired_artery(rng: Generator) -> tuple[Path, Path]:
    """The courses of a guiding catheter, and of a wire down an artery that cannot be seen."""
    trunk = trees.coronary_trunks(rng, 12, 0).arteries[0].lumen.path
    end = int(len(trunk) * rng.uniform(0.65, 0.95))
    return _engaged(rng, trunk), paths.through(trunk[2:end:18])


def _no_contrast(rng: Generator) -> Scene:
    guide, wire = _wired_artery(rng)
    tubes = []
    if rng.random() < 0.8:
        tubes += devices.catheter(rng, guide, filled=rng.random() < 0.5)
        if rng.random() < 0.35:
            tubes += devices.guide_wire(rng, wire)
    if rng.random() < 0.25:
        tubes += devices.loose_devices(rng)
    if rng.random() < 0.1:
        tubes += devices.pigtail(rng, paths.anywhere(rng, 120), rng.normal(1.1, 0.5))
    return Scene(backgrounds.chest(rng), devices=tubes)


def _balloon(rng: Generator) -> Scene:
    guide, wire = _wired_artery(rng)
    count = min(int(rng.integers(20, 70)), len(wire) // 2)
    first = int(rng.uniform(0.05, 0.7) * (len(wire) - count))
    tubes = [
        *devices.catheter(rng, guide, filled=rng.random() < 0.4),
        *devices.guide_wire(rng, np.concatenate([guide[:0:-1], wire])),
        *devices.balloon(rng, wire[first : first + count]),
    ]
    return Scene(backgrounds.chest(rng), devices=tubes)


def _ventricle(rng: Generator) -> Scene:
    centre, softness = paths.anywhere(rng, 190), rng.uniform(3, 11)
    if rng.random() < 0.7:
        heading, length = rng.normal(0.7, 0.45), rng.uniform(110, 200)
        body = ellipse(0, length, length * rng.uniform(0.45, 0.75), 0)
        body.imag *= 1 - rng.uniform(0.1, 0.45) * body.real / length
        root = centre - direction(heading) * length * 0.65
        outflow = rng.uniform(0.1, 0.8)
    else:
        heading, length = rng.normal(1.3, 0.3), rng.uniform(55, 85)
        body = ellipse(0, length, length * 1.1, 0)
        body *= 1 + 0.1 * np.cos(3 * np.angle(body))
        root, outflow = centre, rng.uniform(0.7, 1)
    body *= 1 + 0.025 * paths.ripple(rng, paths.distances(body), 110, 400)
    outline = centre + direction(heading) * body
    chamber = shadow([outline], softness)
    chamber *= 0.35 + 0.65 * shadow([outline], 30)
    aorta = wander(rng, root, rng.normal(-2, 0.25), 420, turn=rng.uniform(0.4, 1.6), sway=0.03)
    pool = np.maximum(chamber, outflow * shadow([aorta[::8]], softness + 3, rng.uniform(80, 135)))
    pool *= rng.uniform(0.25, 1.1) * (1 + rng.uniform(0.02, 0.14) * clouds(rng, 14))
    tubes = devices.pigtail(rng, (root + centre) / 2, heading)
    return Scene(backgrounds.chest(rng), devices=tubes, pool=resized(pool, SIZE))


def _head(rng: Generator) -> Scene:
    zoom, hand = rng.uniform(0.75, 1.5), side(rng)
    middle = CENTRE + complex(*rng.normal((0, -25), 35))
    lateral = rng.random() < 0.55
    vault = ellipse(middle, zoom * (245 if lateral else 185), zoom * 205, rng.normal(0, 0.2))
    background = backgrounds.skull(rng, vault)
    if rng.random() < 0.2:
        return Scene(background, devices=devices.loose_devices(rng) if rng.random() < 0.4 else [])
    siphon = np.array([12 + 420j, 20 + 260j, 28 + 165j, 2 + 128j, 4 + 92j, -38 + 78j, -36 + 52j])
    siphon = np.append(siphon, [-2 + 46j, 2 + 15j]) + rng.normal(0, 6, (9, 2)) @ [1, 1j]
    course = paths.through(middle + zoom * (hand * siphon.real + 1j * siphon.imag))
    diameter = zoom * rng.uniform(9, 19)
    tree = Tree(rng, rng.uniform(0.35, 1.5) / 12)
    carotid = tree.add(course, diameter * 1.2, diameter * 0.8)
    # Its branches leave only from the top, so it stays out of the tree while that grows.
    tree.arteries.clear()
    sway, fan = rng.uniform(0.45, 0.95), rng.uniform(0.7, 1.5)
    middle_heading = -np.pi / 2 + hand * rng.uniform(0, 0.8)
    for heading in middle_heading + fan * np.linspace(-1, 1, rng.integers(3, 9)):
        at = len(course) - int(rng.integers(6, 22))
        length, turn = zoom * rng.uniform(220, 400), rng.normal(0, 0.8)
        path = wander(rng, course[at], heading, length, turn=turn, sway=sway, wavelength_px=75)
        tree.add(path, diameter * rng.uniform(0.3, 0.6), 1.6, carotid, at)
    tree.grow(Habit(rng.uniform(22, 60), sway, 48, (0.45, 0.85), most=int(rng.integers(50, 130))))
    if rng.random() < 0.6:
        background = backgrounds.subtracted(rng, background)
    brain = shadow([artery.lumen.path[::8] for artery in tree.arteries], 14, 20)
    pool = rng.uniform(0, 0.2) * brain * (1 + 0.3 * clouds(rng, 50))
    return Scene(background, [carotid, *tree.arteries], pool=resized(pool, SIZE))


def _limb(rng: Generator) -> Scene:
    heading = rng.normal(np.pi / 2, 0.15 if rng.random() < 0.8 else 1)
    background = backgrounds.limb(rng, heading)
    tree = Tree(rng, rng.uniform(0.25, 1.1) / 12)
    start = CENTRE + direction(heading) * complex(-330, rng.uniform(-110, 110))
    diameter = rng.uniform(7, 28)
    course = wander(rng, start, heading, 760, sway=rng.uniform(0.02, 0.14), wavelength_px=260)
    trunk = tree.add(course, diameter, diameter * rng.uniform(0.5, 0.9))
    for at in rng.integers(30, 200, rng.integers(0, 3)):
        angle = side(rng) * rng.uniform(0.25, 0.7)
        path = wander(rng, course[at], heading + angle, 560, turn=-1.3 * angle, sway=0.1)
        tree.add(path, diameter * rng.uniform(0.5, 0.8), diameter * 0.3, trunk, at)
    tree.grow(Habit(rng.uniform(45, 150), rng.uniform(0.2, 0.5), 40, (0.1, 0.35), most=35))
    if rng.random() < 0.5:
        background = backgrounds.subtracted(rng, background)
    return Scene(background, tree.arteries)
