"""A beating run, with contrast medium arriving and washing out."""

from dataclasses import dataclass, replace

import numpy as np

from engine.findings.run import Calibration, Run
from engine.simulator import backgrounds, scenes
from engine.simulator.arteries import Artery
from engine.simulator.frames import SimulatedFrame, render
from engine.simulator.hard_cases import Case
from engine.simulator.imaging import Imaging
from engine.simulator.paths import CENTRE, SIZE, STEP_PX, Path, Values, direction
from engine.simulator.scenes import Content, Scene

MM_PER_PIXEL = 0.25
_BEAT_MS = 850.0
_TRANSIT_PX = 700.0
"""The length of a main vessel."""
_VISIBLE = 0.03
"""An artery holding a smaller share of contrast medium is neither drawn nor in the truth."""


@dataclass(frozen=True)
class SimulatedRun:
    run: Run
    truth: tuple[SimulatedFrame, ...]
    filling: tuple[float, ...]
    """The contrast medium in each frame's arteries, as a share of what they can hold."""
    contraction: tuple[float, ...]
    """From 0 at end-diastole to 1 at end-systole."""


def simulate_run(
    seed: int,
    content: Content = "coronary",
    *,
    frames: int = 30,
    frame_ms: float = 1000 / 15,
    ds_percent: float | None = 65.0,
    case: Case = "plain",
    size: int = SIZE,
    noise: float = 0.012,
) -> SimulatedRun:
    """A run that is fullest a little after its middle, however many frames it has.

    A coronary run has one lesion of this `case` on a main vessel, or none if `ds_percent` is None.
    """
    rng = np.random.default_rng(seed)
    if content == "coronary":
        lesions = [] if ds_percent is None else [ds_percent]
        scene = scenes.coronary(rng, lesions, plain=True, case=case)
    else:
        scene = scenes.random_scene(rng, content)
    return film(rng, scene, frames, frame_ms, size, noise, beating=content != "other")


def film(
    rng: np.random.Generator,
    scene: Scene,
    frames: int,
    frame_ms: float = 1000 / 15,
    size: int = SIZE,
    noise: float = 0.012,
    beating: bool = True,
) -> SimulatedRun:
    scene = replace(
        scene,
        background=backgrounds.resized(scene.background, size),
        pool=None if scene.pool is None else backgrounds.resized(scene.pool, size),
    )
    beats = np.arange(frames) * frame_ms / _BEAT_MS + rng.random()
    # Systole takes the first third of a beat; the heart is nearly still before the next R wave.
    contraction = (1 - np.cos(np.pi * np.interp(beats % 1, [0, 0.35, 0.85], [0, 1, 0]))) / 2
    swing = direction(rng.normal(0.6, 0.5)) * rng.uniform(12, 22) if beating else 0
    imaging = Imaging(blur_px=0.8, noise=noise, grain_px=0.5)
    truth, filling = [], []
    for index in range(frames):
        progress = index / (frames - 1) if frames > 1 else 0.6
        moment = _moment(scene, progress, swing, float(contraction[index]))
        truth.append(render(rng, moment, imaging))
        filling.append(_dose(moment) / _dose(scene) * SIZE / size if scene.arteries else 0.0)
    peaks = (np.arange(1, beats[-1] + 1) - beats[0]) * _BEAT_MS / frame_ms
    mm = MM_PER_PIXEL * SIZE / size
    run = Run(
        frames=tuple(moment.frame for moment in truth),
        frame_ms=frame_ms,
        r_waves=tuple(round(peak) for peak in peaks.tolist() if round(peak) < frames),
        calibration=Calibration(mm, mm, "isocentre"),
    )
    return SimulatedRun(run, tuple(truth), tuple(filling), tuple(contraction.tolist()))


def _moment(scene: Scene, progress: float, swing: complex, contraction: float) -> Scene:
    scale = len(scene.background) / SIZE

    def beat(path: Path) -> Path:
        offset = (path - CENTRE) / SIZE
        squeeze = abs(swing) * offset * (-2.2 + 1.5j * offset.imag)
        return path + contraction * (swing + squeeze)

    def filled(artery: Artery) -> Artery:
        downstream = artery.from_ostium_px + STEP_PX * np.arange(len(artery.lumen.path))
        share = _bolus(progress - 0.25 * downstream / _TRANSIT_PX)
        share[share < _VISIBLE] = 0
        spans = tuple(span for span in artery.spans if share[list(span)].all())
        lumen, healthy = artery.lumen.filled(share), artery.healthy.filled(share)
        return replace(artery, lumen=lumen, healthy=healthy, spans=spans)

    return Scene(
        scene.background,
        [filled(artery).warped(beat, scale) for artery in scene.arteries],
        [tube.warped(beat, scale) for tube in scene.devices],
        None if scene.pool is None else scene.pool * float(_bolus(np.array(progress - 0.1))),
    )


def _bolus(progress: Values) -> Values:
    """The share of contrast medium at the ostium, as the run goes from 0 to 1."""
    return np.interp(progress, [0.07, 0.2, 0.72, 0.92], [0, 1, 1, 0])


def _dose(scene: Scene) -> float:
    return float(sum(artery.lumen.opacity @ artery.lumen.radius_px**2 for artery in scene.arteries))
