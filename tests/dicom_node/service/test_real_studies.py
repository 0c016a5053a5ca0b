"""Real studies, with the real engine, between a real Orthanc and the node."""

import random

from harness.node import running_node, settled
from harness.orthanc import running_orthanc
from harness.pacs import HOST
from harness.programs import free_port


def test_each_patient_gains_at_most_six_series_in_any_order_and_with_late_runs(data, tmp_path):
    paths, port = sorted(data.glob("cine/*.dcm")), free_port()
    random.Random(1).shuffle(paths)
    with running_orthanc(tmp_path / "orthanc", {"ANGIONODE": port}) as orthanc:
        runs = [orthanc.upload(path) for path in paths]
        peer = {
            "ae_title": "ORTHANC",
            "host": HOST,
            "port": orthanc.dicom_port,
            "send_results": True,
        }
        settings = {"listen": {"port": port}, "peers": [peer], "study": {"quiet_s": 1}}
        with running_node(tmp_path, real_engine=True, **settings) as node:
            for batch in (runs[:13], runs[13:]):
                orthanc.post("/modalities/ANGIONODE/store", [run["ID"] for run in batch])
                jobs = settled(node.store, 600)
        assert {job.delivery for job in jobs} == {"delivered"}
        for study in {run["ParentStudy"] for run in runs}:
            own = [run["ParentSeries"] for run in runs if run["ParentStudy"] == study]
            added = [x for x in orthanc.get(f"/studies/{study}/series") if x["ID"] not in own]
            assert 3 <= len(added) <= 6
            (reports,) = (x for x in added if x["MainDicomTags"]["Modality"] == "SR")
            versions = [
                orthanc.get(f"/instances/{x}/simplified-tags") for x in reports["Instances"]
            ]
            latest = max(versions, key=lambda tags: int(tags["InstanceNumber"]))
            assert latest["SeriesDescription"].startswith(f"QCA report, {len(own)} runs")
