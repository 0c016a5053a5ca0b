import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.simulator.imaging import Imaging, expose
from engine.simulator.tubes import Tube, project, rod


def straight(centre, angle, length=40):
    return centre + np.exp(1j * angle) * np.linspace(-length / 2, length / 2, length // 2 + 1)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(1.4, 20), st.floats(0, 7), st.floats(0, 1))
def test_a_shadow_holds_the_tubes_volume_and_lies_on_its_axis(diameter, angle, shift):
    centre = complex(48 + shift, 48 - shift / 3)
    attenuation, cover = project([rod(straight(centre, angle, 60), diameter, 1)], 96)
    assert attenuation.sum() == pytest.approx(np.pi * diameter / 4 * 60, rel=0.05)
    assert cover.sum() == pytest.approx(diameter * 60, rel=0.05)
    y, x = np.indices(cover.shape) + 0.5
    across = ((x + 1j * y - centre) * np.exp(-1j * angle)).imag
    assert np.average(across, weights=attenuation) == pytest.approx(0, abs=0.05 + 0.2 / diameter)


@pytest.mark.parametrize("diameter", [0.7, 1.6, 11.3])
def test_the_profile_is_the_chord_of_a_circle_averaged_over_each_pixel(diameter):
    attenuation, _ = project([rod(straight(32 + 30.3j, 0), diameter, diameter)], 64)
    y = (np.arange(64_000) + 0.5) / 1000 - 30.3
    chords = 2 * np.sqrt(np.maximum(diameter**2 / 4 - y**2, 0))
    assert attenuation[:, 32] == pytest.approx(chords.reshape(64, -1).mean(axis=1), abs=1e-3)


def test_crossing_tubes_add_and_a_branch_shares_its_parents_lumen():
    parent, other = rod(straight(32 + 32j, 0), 10, 1), rod(straight(32 + 32j, np.pi / 2), 6, 0.6)
    branch = Tube(other.path[10:], other.radius_px[10:], other.opacity[10:], joined=4)
    assert project([parent, other], 64)[0].max() == pytest.approx(1.6, abs=0.03)
    assert project([parent, branch], 64)[0].max() == pytest.approx(1.0, abs=0.03)


def test_a_tube_outside_the_image_leaves_it_empty():
    assert not project([rod(straight(-50 + 20j, 1), 10, 1)], 64)[0].any()


@pytest.mark.parametrize("grain_px", [0, 0.8])
def test_attenuation_is_exponential_and_noise_grows_with_the_signal(grain_px):
    attenuation = np.zeros((200, 400), np.float32)
    attenuation[:, 200:] = np.log(4)
    grey = np.full_like(attenuation, 0.5)
    frame = expose(np.random.default_rng(0), grey, attenuation, Imaging(1, 0.02, grain_px))
    bright, dark = frame[:, :190], frame[:, 210:]
    assert (bright.mean(), dark.mean()) == pytest.approx((0.5, 0.125), abs=0.002)
    assert (bright.std(), dark.std()) == pytest.approx((0.02, 0.01), rel=0.05)
    correlation = np.corrcoef(bright[1:].ravel(), bright[:-1].ravel())[0, 1]
    assert (correlation > 0.5) == bool(grain_px)
