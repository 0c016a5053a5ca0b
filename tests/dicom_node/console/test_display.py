import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicom_node.console import display
from dicom_node.results.report import content
from engine.findings.run import Calibration
from harness.findings import lesion_at


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(1, 99), st.floats(2, 200), st.floats(0.02, 2))
def test_the_curves_axis_reads_the_minimum_diameter(ds_percent, reference_px, mm):
    found = lesion_at(50, 50, ds_percent, reference_px).measurement
    plot = display.plot(found, Calibration(1.0, mm, "header"))
    (zero_y, _), (top_y, top_label) = plot.y_ticks[0], plot.y_ticks[-1]
    read_mm = (zero_y - plot.mld[1]) / (zero_y - top_y) * float(top_label)
    assert read_mm == pytest.approx(found.mld_px * mm, abs=0.01 * reference_px * mm)
    last_x, last_label = plot.x_ticks[-1]
    assert plot.mld[0] / last_x * float(last_label) == pytest.approx(30 * mm, rel=0.01)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("DOE^JANE^Q^^", "DOE, JANE Q"), ("^Jo", "Jo"), ("=山田^太郎", "山田, 太郎"), ("^^", "")],
)
def test_a_name_reads_family_first(name, shown):
    assert content.person(name) == shown


def test_a_stenosis_is_coloured_as_it_is_printed():
    assert [content.grade(ds) for ds in (49.4, 49.6, 69.6)] == ["mild", "moderate", "severe"]
