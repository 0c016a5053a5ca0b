"""Simulated runs whose catheter's width is known."""

from dataclasses import dataclass

import numpy as np

from engine.findings.shapes import Point
from engine.simulator import paths, scenes
from engine.simulator.cine import SimulatedRun, film


@dataclass(frozen=True)
class CatheterRun:
    simulated: SimulatedRun
    width_px: float
    course: paths.Path
    """At rest, as far as it is in view."""

    def click(self, frame_index: int, share: float = 0.5) -> Point:
        """The point on the catheter that lies about this share of the way from its tip."""
        rows, columns = np.nonzero(self.simulated.truth[frame_index].devices > 0.9)
        covered = columns + 0.5 + 1j * (rows + 0.5)
        at = covered[np.abs(covered - self.course[int(share * (len(self.course) - 1))]).argmin()]
        return float(at.real), float(at.imag)


def catheter_run(seed: int, frames: int = 12) -> CatheterRun:
    """The run that `simulate_run` gives for this seed."""
    rng = np.random.default_rng(seed)
    scene = scenes.coronary(rng, [65.0], plain=True, case="plain")
    tube = scene.devices[0]
    course = tube.path[paths.inside(tube.path, 0)]
    return CatheterRun(film(rng, scene, frames), float(2 * tube.radius_px[0]), course)
