import json
from datetime import timedelta

from harness.console import running_site, sign_in_as
from harness.node import settled
from harness.orthanc import running_orthanc
from harness.pacs import HOST, tiny_run
from harness.programs import free_port
from storage import retention

OFFER = 'data-api="POST /api/jobs/%d/fetch"'


def test_a_reader_fetches_a_removed_run_and_sees_it_again(tmp_path):
    port, run = free_port(), tmp_path / "run.dcm"
    with running_orthanc(tmp_path / "orthanc", {"ANGIONODE": port}) as pacs:
        peer = {"ae_title": "ORTHANC", "host": HOST, "port": pacs.dicom_port, "send_results": True}
        with running_site(tmp_path, peers=[peer], listen={"port": port}) as site:
            store, reader = site.node.store, sign_in_as(site)
            tiny_run(run)
            pacs.post("/modalities/ANGIONODE/store", [pacs.upload(run)["ID"]])
            tiny_run(run, seed=1)
            settled(store), reader.upload(run)
            objects = pacs.get("/instances")
            for refused in ("AllowMove", "AllowGet"):
                known = {"AET": "ANGIONODE", "Host": HOST, "Port": port, refused: False}
                pacs.put("/modalities/ANGIONODE", known)
                assert OFFER % 1 not in reader.get("/jobs/1").text
                assert retention.apply_retention(store, timedelta(0))
                assert OFFER % 1 in reader.get("/jobs/1").text
                assert "is back" in reader.post("/api/jobs/1/fetch").json()["message"]
                assert reader.get("/api/jobs/1/frames/1").headers["Content-Type"] == "image/jpeg"
            assert len(settled(store)) == 2 and pacs.get("/instances") == objects
            assert OFFER % 2 not in reader.get("/jobs/2").text
            assert reader.post("/api/jobs/2/fetch").status_code == 409

            retention.apply_retention(store, timedelta(0))
            pacs.fetch("/tools/bulk-delete", json.dumps({"Resources": objects}).encode())
            assert "Cannot fetch it from ORTHANC" in reader.post("/api/jobs/1/fetch").text
