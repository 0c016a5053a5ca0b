"""Lesions where measuring is hard: at an ostium or a fork, under an edge, oval, or closed."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from engine.findings.run import Frame
from engine.simulator import paths
from engine.simulator.arteries import SHAPES, narrow
from engine.simulator.paths import STEP_PX, distances, side, tangents
from engine.simulator.trees import Tree, add_lesion, clearest_site

Case = Literal["plain", "ostial", "bifurcation", "diaphragm", "oval", "gap", "stump"]
CASES: tuple[Case, ...] = get_args(Case)


def add_case(tree: Tree, case: Case, ds_percent: float) -> None:
    """Before the tree grows its side branches. A gap or a stump takes no notice of the DS."""
    if case in ("plain", "diaphragm"):
        add_lesion(tree, ds_percent, plain=True)
        return
    rng = tree.rng
    diameters = rng.uniform(2.5, 4)
    if not (site := clearest_site(tree, diameters, plain=True)):
        return
    index, at = site
    depth_ratio = 1.0
    if case == "ostial":
        _fork(tree, index, at)
        index, at = -1, tree.arteries[-1].lumen.joined
        at += round(rng.uniform(0.3, 1) * 2 * tree.arteries[-1].healthy.radius_px[at] / STEP_PX)
    elif case == "bifurcation":
        calibre = 2 * tree.arteries[index].healthy.radius_px[at] / STEP_PX
        _fork(tree, index, at)
        at += round(side(rng) * rng.uniform(0.5, 1.5) * calibre)
    elif case == "oval":
        depth_ratio = rng.uniform(0.3, 0.6)
    artery = tree.arteries[index]
    length_px = 2 * artery.healthy.radius_px[at] * diameters
    if case in ("gap", "stump"):
        _occlude(tree, index, at, length_px, refills=case == "gap")
    else:
        shape = SHAPES[int(rng.random() >= 0.5)]
        tree.arteries[index] = narrow(rng, artery, at, length_px, shape, ds_percent, depth_ratio)
    tree.keep_clear.append((artery.healthy.path[at], length_px / 2 + 22))


def _fork(tree: Tree, index: int, at: int) -> None:
    """Adds a large branch, beyond which its parent is thinner, by Murray's law."""
    rng, parent = tree.rng, tree.arteries[index]
    tube, along = parent.healthy, distances(parent.healthy.path)
    diameter, share = 2 * tube.radius_px[at], rng.uniform(0.55, 0.8)
    passed = np.clip((along - along[at]) / diameter + 0.5, 0, 1)
    tube = replace(tube, radius_px=tube.radius_px * (1 - share**3 * passed) ** (1 / 3))
    tree.arteries[index] = parent = replace(parent, lumen=tube, healthy=tube)
    angle = side(rng) * rng.uniform(0.7, 1.3)
    heading = float(np.angle(tangents(tube.path)[at])) + angle
    path = paths.wander(rng, tube.path[at], heading, 220, turn=-0.5 * angle, sway=0.1)
    tree.add(path, share * diameter, 0.55 * share * diameter, parent, at)


def _occlude(tree: Tree, index: int, at: int, length_px: float, refills: bool) -> None:
    """The lumen tapers to nothing and, if it refills from collaterals, comes back fainter."""
    rng, artery = tree.rng, tree.arteries[index]
    tube = artery.healthy
    position = 2 * (distances(tube.path) - distances(tube.path)[at]) / length_px
    taper = rng.uniform(0.15, 0.6)
    shut = (1 - np.abs(position)) if refills else position + 0.3 + taper
    open_share = np.sqrt(1 - np.clip(shut / taper, 0, 1))
    faded = np.where(position > 0, rng.uniform(0.5, 1) * refills, 1)
    lumen = replace(tube, radius_px=tube.radius_px * open_share, opacity=tube.opacity * faded)
    first, last = np.flatnonzero(np.abs(position + 0.5 * (not refills)) <= 1)[[0, -1]].tolist()
    tree.arteries[index] = replace(artery, lumen=lumen, spans=(*artery.spans, (first, last)))
    if not refills:
        beyond = tube.path[at:]
        tree.arteries[1:] = [
            x for x in tree.arteries[1:] if np.abs(beyond - x.healthy.path[0]).min() > STEP_PX
        ]


def with_diaphragm(tree: Tree, background: Frame) -> Frame:
    """A sharp edge, in any direction, that the first lesion crosses as the heart beats."""
    rng = tree.rng
    lesion = next((x.truth(x.spans[0]) for x in tree.arteries if x.spans), None)
    if lesion is None:
        return background
    y, x = np.mgrid[: len(background), : len(background)]
    offset = x + 1j * y - complex(*lesion.mld_point) - complex(*rng.normal(0, 5, 2))
    depth_px = (offset * paths.direction(rng.uniform(0, 2 * np.pi))).real
    under = 0.5 + 0.5 * np.tanh(depth_px / rng.uniform(1.5, 5))
    return (background * np.exp(-rng.uniform(0.2, 0.5) * under)).astype(np.float32)
