from pydicom import Dataset

from dicom_node.results.study_series import file_in_study


def test_a_long_description_keeps_the_site_and_the_figure():
    instance = Dataset()
    instance.StudyInstanceUID, instance.SeriesDate, instance.SeriesTime = "1.2", "", ""
    file_in_study(instance, "sr", 1, "3 runs: Up to 2 lesions, worst: mid or distal LAD DS 72%")
    assert instance.SeriesDescription.endswith("Up to 2 lesions, mid or distal LAD DS 72%")
