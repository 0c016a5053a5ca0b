from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from engine.simulator import (
    CONTENTS,
    SHAPES,
    VesselRanges,
    paint_devices,
    simulate_frame,
    simulate_run,
    simulate_vessel,
)

GREY = np.full((512, 512), 0.5, np.float32)


def value_at(image, x, y):
    return map_coordinates(image, [np.atleast_1d(y) - 0.5, np.atleast_1d(x) - 0.5], order=1)


def width_at(lumen, lesion):
    at = np.linalg.norm(lesion.centreline - lesion.mld_point, axis=1).argmin()
    tangent = complex(*(lesion.centreline[at + 1] - lesion.centreline[at - 1]))
    line = complex(*lesion.mld_point) + 1j * tangent / abs(tangent) * np.arange(-14, 14, 0.1)
    return value_at(lumen, line.real, line.imag).sum() / 10


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_a_vessels_truth_is_in_the_asked_ranges_and_in_its_pixels(shape, seed):
    ranges = VesselRanges(reference_px=(12, 12), ds_percent=(70, 70), shapes=(shape,))
    vessel = simulate_vessel(seed, ranges)
    truth = vessel.truth
    assert truth.ds_percent == pytest.approx(70, abs=0.7)
    assert truth.reference_px == pytest.approx(12, rel=0.06)
    assert width_at(vessel.lumen, truth) == pytest.approx(truth.mld_px, abs=0.15)
    x0, y0, x1, y1 = truth.box
    assert x0 < truth.mld_point[0] < x1
    assert y0 < truth.mld_point[1] < y1


def test_a_healthy_tube_has_no_narrowing():
    vessel = simulate_vessel(1, VesselRanges(ds_percent=(0, 0), size=128))
    assert vessel.frame.shape == (128, 128)
    assert vessel.truth.ds_percent == 0
    assert width_at(vessel.lumen, vessel.truth) == pytest.approx(vessel.truth.mld_px, abs=0.15)


@pytest.mark.parametrize("chance", ["branch_chance", "crossing_chance"])
def test_another_vessel_can_be_added_to_the_same_lesion(chance):
    alone, joined = (simulate_vessel(4, replace(VesselRanges(), **{chance: n})) for n in (0, 1))
    assert joined.truth.mld_px == alone.truth.mld_px
    assert joined.lumen.sum() > alone.lumen.sum() + 200


@pytest.mark.parametrize("content", CONTENTS)
def test_a_seed_fixes_the_frame(content):
    first, again, other = (simulate_frame(seed, content).frame for seed in (5, 5, 6))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("content", CONTENTS)
def test_frames_and_their_maps_fit_the_content(content):
    frames = [simulate_frame(seed, content) for seed in range(8)]
    for one in frames:
        for image in (one.frame, one.lumen, one.regions, one.devices):
            assert (image.shape, image.dtype) == ((512, 512), np.float32)
            assert 0 <= image.min() <= image.max() <= 1
        assert one.regions.any() == bool(one.lesions)
        for lesion in one.lesions:
            assert value_at(one.regions, *lesion.mld_point) > 0.5
    assert any(one.lumen.any() for one in frames) == (content in ("coronary", "other"))
    assert any(one.lesions for one in frames) == (content == "coronary")


@pytest.mark.parametrize("seed", range(4))
def test_painting_devices_darkens_them_and_changes_nothing_else(seed):
    painted = paint_devices(seed, GREY)
    assert painted.frame[painted.devices > 0.5].mean() < 0.49
    assert np.median(np.abs(painted.frame - GREY)) < 1e-6
    assert not painted.lumen.any()


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="512 x 512 float32"):
        simulate_frame(0, "balloon", GREY[:100])
    with pytest.raises(ValueError, match="256 x 256"):
        simulate_vessel(0, background=GREY)
    with pytest.raises(ValueError, match="unknown content"):
        simulate_frame(0, "knee")


def test_a_run_fills_beats_and_washes_out():
    simulated = simulate_run(1, frames=30, ds_percent=60, size=256)
    filling = np.array(simulated.filling)
    assert filling[0] == 0
    assert filling[15] > 0.95
    assert filling[-1] < 0.2
    assert not simulated.truth[0].lumen.any()
    assert not simulated.truth[0].lesions
    assert len(simulated.run.r_waves) >= 2
    assert all(simulated.contraction[index] < 0.05 for index in simulated.run.r_waves)
    lesions = [simulated.truth[index].lesions[0] for index in range(9, 21)]
    assert [lesion.ds_percent for lesion in lesions] == pytest.approx([60] * 12, abs=1)
    assert np.ptp([lesion.mld_point for lesion in lesions], axis=0).max() > 3
    assert width_at(simulated.truth[9].lumen, lesions[0]) == pytest.approx(
        lesions[0].mld_px, abs=0.2
    )


@pytest.mark.parametrize("content", CONTENTS)
def test_a_run_of_any_content_can_be_free_of_lesions(content):
    simulated = simulate_run(2, content, frames=3, size=128, ds_percent=None)
    assert [frame.shape for frame in simulated.run.frames] == [(128, 128)] * 3
    assert not any(truth.lesions for truth in simulated.truth)
