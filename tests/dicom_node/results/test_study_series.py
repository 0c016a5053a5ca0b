import pytest
from pydicom import Dataset

from dicom_node.results.study_series import file_in_study


@pytest.mark.parametrize(
    ("found", "kept"),
    [
        (
            "Up to 2 lesions, worst: mid or distal LAD DS 72%",
            "Up to 2 lesions, mid or distal LAD DS 72%",
        ),
        (
            "Up to 4 lesions, worst: mid LAD or first diagonal DS 40%",
            "worst: mid LAD or first diagonal DS 40%",
        ),
        (
            "No lesion detected; LAD, circumflex and RCA not seen",
            "No lesion; LAD, circumflex and RCA not seen",
        ),
        (
            "1 lesion, first right posterolateral or distal RCA DS 50%",
            "1 lesion, first right... DS 50%",
        ),
    ],
)
def test_a_long_description_keeps_the_site_and_the_figure(found, kept):
    instance = Dataset()
    instance.StudyInstanceUID, instance.SeriesDate, instance.SeriesTime = "1.2", "", ""
    file_in_study(instance, "sr", 1, f"3 runs: {found}")
    assert instance.SeriesDescription == f"QCA report, 3 runs: {kept}"
