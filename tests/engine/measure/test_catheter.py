"""The catheter's outer width is right to 3%, or there is none."""

from functools import cache

import cv2
import numpy as np
import pytest

from engine.findings.run import Run
from engine.measure.catheter import NoCatheter, measure_catheter, propose_catheter
from engine.simulator.imaging import Imaging, expose
from engine.simulator.tubes import Tube, project, rod
from harness.catheters import catheter_run

LINE = 20 + 60j + np.linspace(0, 240, 120) * np.exp(0.55j)
MIDDLE = LINE[60].real, LINE[60].imag
simulated = cache(lambda seed: catheter_run(4_000_000 + seed, frames=8))


def filmed(*tubes, noise=0.008, frames=7):
    rng, ground = np.random.default_rng(0), np.full((256, 256), 0.6, np.float32)
    attenuation = project(tubes, 256)[0]
    return Run([expose(rng, ground, attenuation, Imaging(0.8, noise, 0.5)) for _ in range(frames)])


def walled(width_px, fill):
    return rod(LINE, width_px, 0.5), rod(LINE, 0.75 * width_px, 0.375 * (fill - 1))


def refusal(run, point=MIDDLE):
    with pytest.raises(NoCatheter) as raised:
        measure_catheter(run, 0, point)
    return raised.value.reason


def test_proposed_catheters_are_within_three_per_cent():
    errors = []
    for true in map(simulated, range(6)):
        if place := propose_catheter(true.simulated.run):
            errors.append(measure_catheter(true.simulated.run, *place).width_px / true.width_px - 1)
    assert len(errors) >= 4
    assert np.abs(errors).max() < 0.03


@pytest.mark.parametrize("fill", [0, 0.5, 1])
@pytest.mark.parametrize("width_px", [9, 14])
def test_the_width_is_the_outer_one_whatever_the_lumen_holds(width_px, fill):
    found = measure_catheter(filmed(*walled(width_px, fill)), 3, (MIDDLE[0], MIDDLE[1] + 4))
    assert found.width_px == pytest.approx(width_px, rel=0.03)
    assert found.pixel_width_mm(6) == pytest.approx(2 / width_px, rel=0.03)
    aside = [((np.array(edge) @ [1, 1j] - LINE[0]) * np.exp(-0.55j)).imag for edge in found.edges]
    assert sorted(x.mean() for x in aside) == pytest.approx([-width_px / 2, width_px / 2], abs=0.25)


@pytest.mark.parametrize(("wide", "high"), [(2, 2), (2, 1), (1, 1.5)])
def test_the_width_counts_pixel_widths_at_any_resolution(wide, high):
    true = simulated(0)
    frames = true.simulated.run.frames
    resized = [cv2.resize(x, None, fx=wide, fy=high, interpolation=cv2.INTER_CUBIC) for x in frames]
    run = Run(resized, pixel_aspect=wide / high)
    found = measure_catheter(run, *propose_catheter(run))
    assert found.width_px == pytest.approx(true.width_px * wide, rel=0.03)


def test_a_crossing_vessel_is_left_out():
    crossing = rod(LINE[70] + np.linspace(-90, 90, 90) * np.exp(1.5j), 12, 0.5)
    found = measure_catheter(filmed(*walled(9, 0.7), crossing), 3, MIDDLE)
    assert found.width_px == pytest.approx(9, rel=0.03)


@pytest.mark.parametrize("point", [(40, 200), (-5, 60), (0, 256), (np.nan, 1), (1e9, 1)])
def test_a_click_on_nothing_is_refused(point):
    assert refusal(filmed(*walled(9, 1)), point) == "no catheter"


def test_a_tapering_vessel_is_refused():
    radius_px = np.linspace(6, 3.5, len(LINE))
    assert refusal(filmed(Tube(LINE, radius_px, np.full(len(LINE), 0.05)))) == "uneven"


def test_a_catheter_too_thin_for_its_noise_is_refused():
    assert refusal(filmed(*walled(5, 1), noise=0.02, frames=1)) == "uncertain"


def test_an_artery_that_fills_and_empties_is_not_proposed():
    tube = rod(np.linspace(60 - 5j, 130 + 170j, 90), 10, 0.5)
    filled, empty = filmed(tube).frames, filmed().frames
    assert propose_catheter(Run(filled)) is not None
    assert propose_catheter(Run([*empty[:3], *filled[:5]])) is None


@pytest.mark.parametrize("shape", [(1, 1), (8, 300), (512, 512)])
def test_a_blank_run_has_no_catheter(shape):
    run = Run([np.zeros(shape, np.float32)] * 2)
    assert propose_catheter(run) is None
    assert refusal(run, (0.5, 0.5)) == "no catheter"
