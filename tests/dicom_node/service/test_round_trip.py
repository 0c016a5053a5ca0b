from dicom_node.demo import simulate
from harness.round_trip import round_trip


def test_dcmtk_gets_back_the_engine_s_frame_masks_and_numbers(data, tmp_path):
    simulate(tmp_path)
    files = [tmp_path / "simulated.dcm", data / "cine" / "p1_run1.dcm", data / "xa" / "rca_ecg.dcm"]
    trips = round_trip(files, tmp_path)
    assert [(analysis.status, problems) for analysis, _, problems in trips] == [
        ("analysed", [])
    ] * 3
    simulated, objects, _ = trips[0]
    assert (simulated.lesions[0].measurement is not None, objects) == (True, 5)
