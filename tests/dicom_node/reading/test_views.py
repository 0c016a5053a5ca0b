"""A frame is labelled with its own angles, or with none."""

from datetime import datetime

import pytest

from dicom_node.reading.views import run_label, view_of
from dicom_node.results.instance import item
from harness.xa import groups


def rotating(**attributes):
    start = {"PositionerPrimaryAngle": -30, "PositionerSecondaryAngle": 20, "NumberOfFrames": 5}
    return item(PositionerMotion="DYNAMIC", SeriesNumber=3, **start, **attributes)


@pytest.mark.parametrize(
    ("primary", "secondary", "label"),
    [
        ([15], [0], "S3 LAO 30 CRA 20"),
        ([0, 10, 25, 45, 60], [0, -5, -10, -20, -30], "S3 LAO 30 CAU 10"),
        ([15], None, "S3 LAO 30"),
        ([0, 2, 2, 2, 2], None, "S3 rotational"),
        ([0, 30], None, "S3 rotational"),
        (None, None, "S3 rotational"),
    ],
)
def test_a_rotational_runs_last_frame(primary, secondary, label):
    header = rotating(
        PositionerPrimaryAngleIncrement=primary, PositionerSecondaryAngleIncrement=secondary
    )
    assert (run_label(header, 4), run_label(header)) == (label, "S3 rotational")


def test_a_positioner_that_does_not_move_is_standing():
    header = rotating(PositionerPrimaryAngleIncrement=0, PositionerSecondaryAngleIncrement=0)
    assert run_label(header) == "S3 RAO 30 CRA 20"


def test_an_enhanced_run_has_angles_for_each_frame():
    frames = [groups(PositionerPositionSequence={"PositionerPrimaryAngle": x}) for x in (-30, 30)]
    header = item(NumberOfFrames=2, PerFrameFunctionalGroupsSequence=frames)
    assert [run_label(header, index) for index in (0, 1)] == ["RAO 30", "LAO 30"]


def test_the_time_needs_its_own_date():
    timed = item(AcquisitionDate="20240131", AcquisitionTime="235950.25")
    assert view_of(timed).started == datetime(2024, 1, 31, 23, 59, 50)
    assert view_of(item(StudyDate="20240131", AcquisitionTime="000010.000000")).started is None
