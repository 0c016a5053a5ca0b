import math
import subprocess
import sys

import numpy as np
import pytest

from engine.anatomy.naming import name_site
from engine.arteries import SEGMENTS, artery_of
from engine.findings.run import Run
from engine.images import resize
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.simulator import VesselRanges, simulate_run, simulate_vessel


@pytest.fixture(scope="module")
def engine():
    return Engine(EngineOptions(device="cpu"))


@pytest.fixture(scope="module")
def simulated():
    return simulate_run(1, frames=16)


def test_a_simulated_stenosis_is_found_measured_and_confirmed(engine, simulated):
    analysis = engine.analyse(simulated.run)
    (truth,) = simulated.truth[analysis.key_index].lesions
    lesion = analysis.lesions[0]
    assert math.dist(lesion.measurement.mld_point, truth.mld_point) < 6
    assert lesion.measurement.ds_percent == pytest.approx(truth.ds_percent, abs=5)
    assert len(lesion.observations) >= 3
    assert analysis.to_mm(4) == 4 * simulated.run.calibration.column_mm


def test_a_narrowing_under_the_least_ds_is_not_a_lesion(simulated):
    strict = Engine(EngineOptions(device="cpu", min_ds_percent=80))
    analysis = strict.analyse(simulated.run)
    assert analysis.status == "analysed"
    assert not [lesion for lesion in analysis.lesions if lesion.measurement]
    assert 55 < analysis.left_out[0].ds_percent < 70
    assert analysis.settings.min_ds_percent == 80
    assert "under 80% left out" in analysis.summary


@pytest.mark.parametrize(("width", "height"), [(1024, 1024), (768, 512), (512, 768)])
def test_findings_are_in_the_sources_own_pixels(engine, simulated, width, height):
    frame = simulated.run.frames[8]
    plain = engine.analyse(Run([frame])).lesions[0].measurement
    run = Run([resize(frame, width, height)], pixel_aspect=width / height)
    scaled = engine.analyse(run).lesions[0].measurement
    assert math.dist(np.divide(scaled.mld_point, (width, height)) * 512, plain.mld_point) < 4
    assert scaled.reference_px == pytest.approx(plain.reference_px * width / 512, rel=0.05)
    assert scaled.ds_percent == pytest.approx(plain.ds_percent, abs=3)


@pytest.mark.parametrize("content", ["no contrast", "balloon", "ventricle", "other"])
def test_what_is_not_a_coronary_angiogram_is_skipped_with_a_reason(engine, content):
    analysis = engine.analyse(simulate_run(3_000_001, content, frames=6).run)
    assert (analysis.status, analysis.lesions) == ("skipped", ())
    assert analysis.reason


@pytest.mark.parametrize(
    "frame",
    [
        np.zeros((512, 512)),
        np.random.default_rng(0).random((512, 512)),
        np.random.default_rng(0).random((9, 900)),
        np.linspace(0, 1, 512) * np.ones((300, 1)),
    ],
    ids=["blank", "noise", "sliver", "ramp"],
)
def test_a_picture_of_nothing_is_skipped(engine, frame):
    assert engine.analyse(Run([frame.astype(np.float32)])).status == "skipped"


def test_a_box_gives_one_lesion_however_mild_and_its_region_lies_on_the_vessel(engine):
    vessel = simulate_vessel(3_000_000, VesselRanges(ds_percent=(0, 0)))
    (lesion,) = engine.analyse(Run([vessel.frame]), box=vessel.truth.box).lesions
    assert lesion.measurement.ds_percent < 15
    x, y = np.mean(lesion.region, axis=0).astype(int)
    assert vessel.lumen[y, x] == pytest.approx(1)


@pytest.mark.parametrize(
    "choice",
    [
        {"frame_index": 16},
        {"frame_index": -1},
        {"box": (50, 50, 40, 60)},
        {"box": (600, 0, 700, 9)},
    ],
)
def test_a_frame_or_box_outside_the_run_is_refused(engine, simulated, choice):
    with pytest.raises(ValueError, match=r"frame|box"):
        engine.analyse(simulated.run, **choice)


def test_a_site_is_named_only_as_closely_as_is_sure():
    def named(*segments):
        return name_site(np.array([segments.count(name) for name in SEGMENTS], float))

    assert named("12a") == ("circumflex", ("12a",))
    assert named("7", "6") == ("LAD", ("6", "7"))
    assert named("6", "7", "8", "9") == ("LAD", ())
    assert named("6", "11") == (None, ("6", "11"))
    assert named("2", "7") == (None, ())
    assert [artery_of(x) for x in ("4", "16c", "5", "10a", "15")] == [
        *("RCA", "RCA", "left main", "LAD", "circumflex")
    ]


def test_the_cpu_path_never_imports_torch():
    script = (
        "import sys; from engine.pipeline import *; from engine.simulator import simulate_run;"
        "Engine(EngineOptions(device='cpu')).analyse(simulate_run(1, frames=3).run);"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
