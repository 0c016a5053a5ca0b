import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicom_node.reading.source import open_source
from engine.findings.reasons import REFUSALS
from engine.measure import Unmeasurable, measure
from engine.simulator import simulate_frame

BOX = (72, 72, 120, 120)


def reason(frame, segment, box=BOX):
    with pytest.raises(Unmeasurable) as raised:
        measure(frame, box, segment)
    return raised.value.reason


def test_an_empty_box_has_no_vessel(picture, tube, segment):
    assert reason(picture(), segment) == "no vessel"
    assert reason(picture(tube(through=96 + 150j)), segment) == "no vessel"
    assert reason(np.zeros((192, 192), np.float32), segment) == "no vessel"


@pytest.mark.parametrize("gap_px", [6, 12, 24])
def test_a_gap_may_be_an_occlusion(picture, tube, segment, gap_px):
    frame = picture(tube(span=(-200, -gap_px / 2)), tube(span=(gap_px / 2, 200)))
    assert reason(frame, segment) == "gap"


@pytest.mark.parametrize("ds", [0, 70, 100], ids=["blunt", "narrowed", "tapering"])
def test_a_stump_may_be_an_occlusion(picture, tube, segment, ds):
    assert reason(picture(tube(ds, span=(-200, 0))), segment) == "gap"


def test_a_lumen_that_closes_may_be_an_occlusion(picture, tube, segment):
    assert reason(picture(tube(100, half_length=30)), segment) == "gap"


def test_a_large_vessel_that_goes_on_as_a_small_one_is_no_stenosis_to_measure(data, segment):
    """The left main of this frame divides, and the branch that is followed never widens again."""
    run = open_source(data / "cine" / "p4_run3.dcm").run
    assert reason(run.frames[17], segment, (264, 131, 283, 142)) == "no reference"


def test_a_narrowing_that_leaves_the_image_gets_no_number(picture, tube, segment):
    frame = picture(tube(70, through=194 + 96j))
    assert reason(frame, segment, (168, 84, 192, 108)) == "image edge"


def test_a_wall_outside_the_image_gets_no_number(picture, tube, segment):
    frame = picture(tube(30, through=96 + 5j))
    assert reason(frame, segment, (72, 0, 120, 14)) in ("image edge", "no vessel")


@pytest.mark.parametrize("angle", [0.7, np.pi / 2])
@pytest.mark.parametrize("half_length", [10, 24])
def test_a_vessel_across_the_throat_hides_it(picture, tube, segment, angle, half_length):
    frame = picture(tube(70, half_length=half_length), tube(0, 12, angle))
    assert reason(frame, segment, (66, 86, 126, 106)) == "overlap"


def test_a_lesion_that_fills_the_view_has_no_reference(picture, tube, segment):
    frame = picture(tube(70, 18, half_length=26))[:, 74:118]
    assert reason(frame, segment, (10, 84, 34, 108)) == "no reference"


def test_a_twig_is_too_thin(picture, tube, segment):
    assert reason(picture(tube(40, 2.6), noise=0.002), segment) == "too thin"


def test_noise_that_drowns_the_borders_gets_no_number(picture, tube, segment):
    def clear_mask(_):
        return segment(picture(tube(60)))

    assert reason(picture(tube(60), noise=0.35), clear_mask, (0, 0, 192, 192)) == "too noisy"


@pytest.fixture(scope="module")
def tree():
    return simulate_frame(2_900_000).frame[60:360, 100:400]


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    middle=st.tuples(st.floats(0, 300), st.floats(0, 300)),
    half=st.tuples(st.floats(0.01, 120), st.floats(0.01, 120)),
    pixel_aspect=st.sampled_from([1, 0.5, 1.3]),
    method=st.sampled_from(["profile", "skeleton"]),
)
def test_any_box_gives_sound_figures_or_a_reason(tree, segment, middle, half, pixel_aspect, method):
    box = (*np.subtract(middle, half), *np.add(middle, half))
    try:
        found = measure(tree, box, segment, pixel_aspect=pixel_aspect, method=method)
    except Unmeasurable as why:
        assert str(why) == REFUSALS[why.reason]
        return
    assert 0 < found.mld_px <= found.reference_px
    assert np.isfinite(found.lumen).all()
    assert np.all(
        np.abs(np.subtract(found.mld_point, middle)) <= np.add(half, 10 + 2 * found.reference_px)
    )
