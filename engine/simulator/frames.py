"""Whole frames with their truth maps, for training."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from engine.findings.run import Frame
from engine.simulator import backgrounds, devices
from engine.simulator.arteries import TrueLesion
from engine.simulator.hard_cases import Case
from engine.simulator.imaging import Imaging, expose
from engine.simulator.paths import SIZE
from engine.simulator.scenes import Content, Scene, random_scene
from engine.simulator.tubes import Map, project


@dataclass(frozen=True)
class SimulatedFrame:
    """The maps hold the share of each pixel that is covered, from 0 to 1."""

    frame: Frame
    lumen: Map
    """Every filled artery, coronary or not."""
    regions: Map
    """Each diseased stretch at the healthy vessel's width."""
    devices: Map
    lesions: tuple[TrueLesion, ...]


def simulate_frame(
    seed: int, content: Content | Case = "coronary", background: Frame | None = None
) -> SimulatedFrame:
    """A frame of 512 x 512 pixels. A real `background` keeps its own noise and gets no more."""
    rng = np.random.default_rng(seed)
    scene = random_scene(rng, content)
    implants = devices.implants(rng, 0.03 if content == "other" else 0.12)
    scene = replace(scene, devices=scene.devices + implants)
    if background is not None:
        return _paint(rng, replace(scene, background=background))
    scene = replace(scene, background=scene.background * backgrounds.field_edge(rng))
    imaging = Imaging(
        blur_px=rng.uniform(0.5, 1.4),
        noise=0.004 * 8 ** rng.random(),
        grain_px=rng.uniform(0, 1),
        sharpening=max(rng.uniform(-1, 1), 0),
    )
    return render(rng, scene, imaging)


def paint_devices(seed: int, background: Frame) -> SimulatedFrame:
    """A real frame of 512 x 512 pixels with at least one catheter, wire or lead added."""
    rng = np.random.default_rng(seed)
    tubes = devices.implants(rng, 0.3)
    if not tubes or rng.random() < 0.4:
        tubes += devices.loose_devices(rng)
    return _paint(rng, Scene(background, devices=tubes))


def _paint(rng: Generator, scene: Scene) -> SimulatedFrame:
    if scene.background.shape != (SIZE, SIZE) or scene.background.dtype != np.float32:
        raise ValueError(f"a background must be {SIZE} x {SIZE} float32 values from 0 to 1")
    return render(rng, scene, Imaging(blur_px=rng.uniform(0.6, 1.3), noise=0))


def render(rng: Generator, scene: Scene, imaging: Imaging) -> SimulatedFrame:
    size = len(scene.background)
    lesions = [(artery, span) for artery in scene.arteries for span in artery.spans]
    attenuation, lumen = project([artery.lumen for artery in scene.arteries], size)
    metal, device_cover = project(scene.devices, size)
    _, regions = project([artery.healthy.part(*span) for artery, span in lesions], size)
    attenuation += metal
    if scene.pool is not None:
        attenuation += scene.pool
    return SimulatedFrame(
        frame=expose(rng, scene.background, attenuation, imaging),
        lumen=lumen,
        regions=regions,
        devices=device_cover,
        lesions=tuple(artery.truth(span) for artery, span in lesions),
    )
