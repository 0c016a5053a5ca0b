from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.findings import Analysis, Extent
from engine.measure.reshaping import across, anchors_of, reshape
from harness.findings import lesion_at

EXTENT = Extent(100, 120, 1)
LESION = lesion_at(60, 50, ds_percent=50)
"""Level, 12 px wide, and 6 px at its throat. It spans 46 to 74 of a vessel from 30 to 90."""


def dragged(part, start, end, lesion=LESION):
    return reshape(lesion, part, (start, end), EXTENT)


def test_a_pulled_wall_follows_the_hand_and_leaves_the_other_and_the_reference():
    pulled = dragged("contour", (60, 47), (65, 50))
    measured, count = pulled.measurement, len(LESION.measurement.lumen) // 2
    assert (measured.mld_px, measured.reference_px, pulled.ds_percent) == (3, 12, 75)
    assert measured.mld_line == ((60, 50), (60, 53))
    assert np.allclose(measured.lumen[count:], LESION.measurement.lumen[count:], atol=0.01)
    assert pulled.ds_spread is None


def test_a_wall_stops_at_the_other():
    assert 0 < dragged("contour", (60, 47), (60, 70)).measurement.mld_px < 0.2


def test_tall_pixels_count_by_their_height():
    lumen = tuple((x, y / 2) for x, y in LESION.measurement.lumen)
    squat = replace(LESION, measurement=replace(LESION.measurement, lumen=lumen))
    pulled = reshape(squat, "contour", ((60, 23.5), (60, 24.5)), replace(EXTENT, pixel_aspect=2))
    assert pulled.measurement.mld_px == pytest.approx(4, abs=0.02)


def test_the_ends_give_the_length_and_hold_the_mld():
    longer = dragged("ends", (74, 50), (84, 40))
    assert longer.measurement.length_px == pytest.approx(38, abs=0.1)
    assert longer.ds_percent == 50 and longer.box[2] == pytest.approx(84, abs=0.1)
    assert dragged("ends", (46, 50), (68, 50)).measurement.mld_point[0] in (68, 69)


def test_the_anchors_read_the_reference_from_the_lumen():
    first, last = anchors_of(LESION.measurement)
    assert first < 16 and last > 44
    handle = tuple(np.mean(across(LESION.measurement, last, 1), axis=0))
    # At 68 the lumen is 9.8 px wide, and 12 px at the other anchor.
    measured = dragged("reference", handle, (68, 50)).measurement
    assert measured.anchors_px == pytest.approx((first, 38), abs=0.1)
    assert measured.reference_px == pytest.approx(np.interp(30, (first, 38), (12, 9.8)), abs=0.15)


POINTS = st.tuples(st.floats(0, 120), st.floats(0, 100))
DRAGS = st.tuples(st.sampled_from(["contour", "ends", "reference"]), POINTS, POINTS)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(DRAGS, min_size=1, max_size=6))
def test_any_drags_leave_figures_that_agree_with_the_drawing(drags):
    lesion = LESION
    for drag in drags:
        lesion = dragged(*drag, lesion)
    measured = lesion.measurement
    assert np.hypot(*np.subtract(*measured.mld_line)) == pytest.approx(measured.mld_px, abs=0.1)
    assert measured.length_px > 0 and 0 <= lesion.ds_percent <= 100
    assert np.isfinite([across(measured, x, 1) for x in anchors_of(measured)]).all()
    Analysis("analysed", None, 0, (lesion,)).to_json()
