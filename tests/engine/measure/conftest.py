import numpy as np
import pytest

from engine.pipeline import Engine
from engine.simulator.imaging import Imaging, expose
from engine.simulator.tubes import Tube, project

SIZE = 192


@pytest.fixture(scope="session")
def segment():
    return Engine().segment_lumen


@pytest.fixture(scope="session")
def tube():
    """A straight tube with a smooth narrowing at `through`, an x + iy point."""

    def make(ds=0, diameter=12, angle=0.0, through=96 + 96j, half_length=18, span=(-200, 200)):
        along = np.arange(*span, 0.5)
        loss = ds / 100 * np.cos(np.pi / 2 * np.clip(along / half_length, -1, 1)) ** 2
        path = through + along * np.exp(1j * angle)
        return Tube(path, diameter / 2 * (1 - loss), np.full(len(along), 0.045))

    return make


@pytest.fixture(scope="session")
def picture():
    def make(*tubes, noise=0.01):
        background = np.full((SIZE, SIZE), 0.65, np.float32)
        attenuation, _ = project(tubes, SIZE)
        return expose(np.random.default_rng(0), background, attenuation, Imaging(0.7, noise))

    return make
