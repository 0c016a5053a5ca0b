"""Whatever the run and the box, the engine gives a sound record."""

import cv2
import numpy as np
import pytest

from engine.findings import Analysis
from engine.findings.run import Run
from engine.images import MAP_PX, read_map
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.simulator import simulate_run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def engines():
    return [Engine(EngineOptions(method=x, min_ds_percent=0)) for x in ("profile", "skeleton")]


@pytest.fixture(scope="module")
def cine():
    return simulate_run(3_000_002, frames=18, ds_percent=60)


@pytest.mark.parametrize("seed", range(16))
def test_a_short_cropped_or_stretched_run_gives_a_sound_record(engines, cine, seed):
    rng = np.random.default_rng(seed)
    point = np.array(cine.truth[10].lesions[0].mld_point)
    left, top = corner = (point - rng.choice([5, 25, 512], 2)).clip(0).astype(int)
    aspect = float(rng.choice([0.5, 1, 1, 2]))
    frames = [
        cv2.resize(cine.run.frames[index][top:, left:], None, fx=1, fy=1 / aspect)
        for index in np.sort(rng.integers(9, 13, rng.integers(1, 4)))
    ]
    if len(frames) == 3 and rng.random() < 0.5:
        frames[1] = np.zeros_like(frames[1])
    middle, reach = (point - corner) / [1, aspect], rng.choice([0.5, 25, 600], 2)
    box = (*(middle - reach), *(middle + reach)) if seed % 2 else None
    analysis = engines[seed % 5 == 4].analyse(Run(frames, pixel_aspect=aspect), box=box)
    assert Analysis.from_json(analysis.to_json()) == analysis
    assert analysis.masks().any(axis=(1, 2)).all()
    assert box is None or len(analysis.lesions) == 1


def test_a_box_around_a_whole_empty_frame_has_no_vessel(engines):
    analysis = engines[0].analyse(np.full((256, 256), 0.5), box=(0, 0, 256, 256))
    assert [lesion.reason for lesion in analysis.lesions] == ["no vessel"]


@pytest.mark.parametrize("shape", [(1,), (32_767,), (70_001,), (MAP_PX, MAP_PX)])
def test_a_map_is_read_at_any_number_of_places(shape):
    rng = np.random.default_rng(0)
    image = rng.random((MAP_PX, MAP_PX, 2), np.float32)
    columns, rows = rng.integers(MAP_PX, size=(2, *shape))
    np.testing.assert_allclose(read_map(image, columns + 1j * rows), image[rows, columns], 1e-6)
