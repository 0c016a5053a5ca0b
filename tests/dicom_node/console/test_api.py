import csv
import io

import cv2
import numpy as np
import psutil
import pymupdf
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydicom import dcmread

from dicom_node.console import cine, gauge, on_call
from dicom_node.results.xa import write_xa
from harness.console import Client, running_site, sign_in_as
from harness.node import settled
from harness.pacs import Pacs, send, tiny_run, wait_until
from harness.xa import ENHANCED_XA, edited, groups
from storage import schema
from storage.records import history

PATIENT = {
    "SpecificCharacterSet": "ISO_IR 192",
    "PatientName": "Müller^Zoë\u202e",
    "PatientID": "=1+1",
    "StudyInstanceUID": "2.25.1",
}


@pytest.fixture(scope="module")
def pacs():
    with Pacs() as pacs:
        yield pacs


@pytest.fixture(scope="module")
def site(tmp_path_factory, pacs):
    """Jobs 1 and 2 are one study: a run without a lesion, and a run with one."""
    folder = tmp_path_factory.mktemp("api")
    with running_site(folder, peers=[pacs.peer()], workers={"max_attempts": 1}) as site:
        ramp = np.linspace(40, 200, 3, dtype=np.uint8)[:, None, None] + np.eye(32, dtype=np.uint8)
        send(site.node.receiver.port, write_xa(folder / "clear.dcm", ramp, **PATIENT))
        send(site.node.receiver.port, tiny_run(folder / "run.dcm", **PATIENT))
        settled(site.node.store)
        yield site


def test_a_study_lists_its_worst_run_first_and_leaves_measurements_out(site):
    measured = site.api.post("/api/jobs/2/measure", json={"frame": 1}).json()["job_id"]
    assert site.api.finished(measured)["result"]["key_frame"] == 1
    study = site.api.get("/api/studies/1").json()
    assert [run["id"] for run in study["runs"]] == [2, 1]
    assert [(found["job_id"], found["ds_percent"]) for found in study["lesions"]] == [(2, 65)]
    assert measured in [job["id"] for job in study["jobs"]]
    page = site.api.get("/studies/1").text
    assert page.index('href="/jobs/2"') < page.index('href="/jobs/1"')
    assert "Müller, Zoë" in page and "\u202e" not in page


def test_the_page_shows_the_figures_of_the_result(site):
    lesion = site.api.get("/api/jobs/2").json()["result"]["lesions"][0]
    page = site.api.get("/jobs/2").text
    for name in ("mld_mm", "reference_mm"):
        assert f"{lesion[name]:.2f} <small>mm" in page
    assert "does not show that the arteries are normal" in site.api.get("/jobs/1").text


def test_retry_is_offered_once_a_peer_is_away_and_not_while_a_study_may_grow(tmp_path):
    with (
        Pacs() as pacs,
        running_site(tmp_path, peers=[pacs.peer(deliver="study")], study={"quiet_s": 600}) as site,
    ):
        send(site.node.receiver.port, tiny_run(tmp_path / "1.dcm"))
        wait_until(lambda: 'class="state delivered"' in site.api.get("/jobs/1").text)
        assert site.api.get("/api/jobs/1").json()["job"]["delivery_waiting"]
        assert "/api/jobs/1/retry" not in site.api.get("/jobs/1").text
        pacs.answer = lambda dataset: 0xA700
        send(site.node.receiver.port, tiny_run(tmp_path / "2.dcm"))
        site.api.finished(2)
        assert "/api/jobs/2/retry" in site.api.get("/jobs/2").text


def test_frames_count_from_one_and_share_a_window(site):
    def frame(number):
        content = site.api.get(f"/api/jobs/1/frames/{number}").content
        return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)

    assert frame(1).shape == (32, 32)
    assert frame(1).mean() < frame(2).mean() < frame(3).mean()
    assert [site.api.get(f"/api/jobs/1/frames/{n}").status_code for n in (0, 4)] == [404, 404]


def test_downloads_are_what_the_pacs_got_and_are_audited(site, pacs):
    for kind in ("seg", "sr"):
        downloaded = dcmread(io.BytesIO(site.api.get(f"/api/jobs/2/files/{kind}.dcm").content))
        stored = pacs.stored[downloaded.SOPInstanceUID]
        for keyword in ("Modality", "PixelData", "ContentSequence"):
            assert downloaded.get(keyword) == stored.get(keyword)
    assert site.api.get("/api/jobs/2/files/picture.png").content.startswith(b"\x89PNG")
    assert site.api.get("/api/jobs/2/files/%2e%2e").status_code == 404
    entries = site.api.get("/api/audit", params={"q": "2"}).json()["rows"]
    assert ("download", "sr.dcm") in [(entry["action"], entry["detail"]) for entry in entries]


def test_looking_at_a_run_is_audited_once(site):
    for path in ("/jobs/1", "/jobs/1", "/api/jobs/1/frames/1"):
        assert site.api.get(path).ok
    actions = [entry.action for entry in history.search_audit(site.node.store, "1").rows]
    assert actions.count("view") == 1


def test_a_formula_in_an_attribute_stays_text_in_the_csv(site):
    text = site.api.get("/api/studies/1/lesions.csv").content.decode("utf-8-sig")
    rows = [(row["patient_id"], row["ds_percent"]) for row in csv.DictReader(io.StringIO(text))]
    assert sorted(rows) == [("'=1+1", ""), ("'=1+1", "65.0")]


@pytest.mark.parametrize(
    "body",
    [
        *('{"frame": 0}', '{"frame": 4}', '{"frame": 1, "box": [9, 9, 9, 20]}', "{", "[" * 9000),
        *('{"frame": 1, "box": [0, 0, NaN, 9]}', '{"frame": 1, "box": [0, 0, 1e999, 9]}'),
    ],
    ids=range(7),
)
def test_a_place_that_makes_no_sense_is_refused_with_a_reason(site, body):
    headers = {"Content-Type": "application/json"}
    reply = site.api.post("/api/jobs/2/measure", data=body, headers=headers)
    assert reply.status_code in (400, 422) and isinstance(reply.json()["detail"], str)


def test_reanalysis_sends_only_when_asked(site, tmp_path):
    send(site.node.receiver.port, tiny_run(tmp_path / "run.dcm"))
    job_id = settled(site.node.store)[-1].id
    for order in (None, {"send": True}):
        new_id = site.api.post(f"/api/jobs/{job_id}/reanalyse", json=order).json()["job_id"]
        assert bool(site.api.finished(new_id)["deliveries"]) == bool(order)
    assert "A later analysis has replaced this one" in site.api.get(f"/jobs/{job_id}").text


def test_a_reanalysis_that_fails_leaves_the_earlier_findings_in_the_study(site, tmp_path):
    tiny_run(tmp_path / "run.dcm")
    job = history.get_job(site.node.store, site.api.upload(tmp_path / "run.dcm")["job"]["id"])
    site.node.store.spool.path(job.file).write_bytes(b"damaged")
    new_id = site.api.post(f"/api/jobs/{job.id}/reanalyse").json()["job_id"]
    assert site.api.finished(new_id)["job"]["state"] == "failed"
    assert [row["job_id"] for row in site.api.get(f"/api/studies/{job.id}").json()["lesions"]] == [
        job.id
    ]
    assert site.api.get("/api/studies").json()["rows"][0]["worst_ds_percent"] == 65
    assert "has replaced" not in site.api.get(f"/jobs/{job.id}").text
    assert "earlier analysis still stands" in site.api.get(f"/jobs/{new_id}").text


def test_a_picture_is_analysed_in_pixels_and_another_file_fails_with_its_reason(site, tmp_path):
    cv2.imwrite(tmp_path / "frame.png", np.random.default_rng(0).integers(0, 256, (80, 80), "u1"))
    job = site.api.upload(tmp_path / "frame.png")["job"]
    assert "4.2 <small>px" in site.api.get(f"/jobs/{job['id']}").text
    (tmp_path / "notes.txt").write_text("not an image")
    job = site.api.upload(tmp_path / "notes.txt")["job"]
    assert job["state"] == "failed"
    for path in ("/", f"/jobs/{job['id']}", f"/studies/{job['id']}"):
        assert "Not a DICOM, PNG" in site.api.get(path).text
    assert site.api.post("/api/uploads", data=b"").status_code == 422
    assert site.api.post("/api/uploads", files={"file": b"x"}).status_code == 415


def test_a_run_that_stops_a_worker_is_not_decoded_for_the_console(site, tmp_path):
    send(site.node.receiver.port, tiny_run(tmp_path / "run.dcm", cue="raise"))
    job = settled(site.node.store)[-1]
    assert job.state == "held" and "Dismiss" in site.api.get("/").text
    assert site.api.post(f"/api/jobs/{job.id}/dismiss").ok
    assert site.api.get(f"/api/jobs/{job.id}/frames/1").status_code == 409
    assert "Dismissed by console" in site.api.get(f"/jobs/{job.id}").text


def test_a_decoder_that_hangs_or_crashes_is_replaced_and_the_node_goes_on(site, monkeypatch):
    def decoders():
        children = psutil.Process().children()
        return [child for child in children if cine.COMMAND[-1] in child.cmdline()]

    assert site.api.get("/api/jobs/1/frames/1").ok
    (decoder,) = decoders()
    decoder.suspend()
    config = site.node.config
    hasty = config.workers.model_copy(update={"timeout_s": 0.2})
    with monkeypatch.context() as patch:
        patch.setattr(site.node, "config", config.model_copy(update={"workers": hasty}))
        assert "workers.timeout_s" in site.api.get("/api/jobs/1/frames/1").json()["detail"]
    assert not decoders()
    with monkeypatch.context() as patch:
        # The next decoder ends as its interpreter starts.
        patch.setenv("PYTHONHASHSEED", "invalid")
        assert "cannot be shown: decoding crashed" in site.api.get("/jobs/1").text
    assert site.api.get("/api/jobs/1/frames/1").ok


def test_an_erased_run_is_gone_though_it_was_being_shown(site, tmp_path):
    tiny_run(tmp_path / "run.dcm")
    job_id = site.api.upload(tmp_path / "run.dcm")["job"]["id"]
    assert site.api.get(f"/api/jobs/{job_id}/frames/1").ok
    site.node.operations("test").erase_run(job_id)
    for path in (f"/api/jobs/{job_id}/frames/1", f"/jobs/{job_id}", f"/jobs/{10**30}"):
        assert site.api.get(path).status_code == 404


def test_a_run_whose_files_are_gone_still_shows_its_finding(site, tmp_path):
    tiny_run(tmp_path / "run.dcm")
    job = history.get_job(site.node.store, site.api.upload(tmp_path / "run.dcm")["job"]["id"])
    with site.node.store.transaction() as db:
        db.execute(schema.jobs.update().filter_by(id=job.id), {"folder": None})
        db.execute(schema.instances.update().filter_by(id=job.instance_id), {"file": None})
    page = site.api.get(f"/jobs/{job.id}").text
    assert "65%" in page and "have been removed" in page and "Re-analyse<" not in page
    assert "Diameter curve" in page
    assert site.api.get(f"/api/jobs/{job.id}").json()["result"]["lesions"][0]["ds_percent"] == 65
    assert "1.26 <small>mm" in site.api.get(f"/studies/{job.id}").text


def test_lists_are_searched_and_paged(site):
    found = site.api.get("/api/jobs", params={"q": "zoë", "state": "analysed"}).json()["rows"]
    assert {job["patient_id"] for job in found} == {"=1+1"}
    for number in range(history.PAGE_SIZE + 1):
        site.node.operations("pager & co").note("test", detail=f"entry-{number}.")
    first = site.api.get("/audit", params={"q": "pager & co"}).text
    assert "entry-0." not in first and "?q=pager+%26+co&amp;page=2" in first
    assert "entry-0." in site.api.get("/audit?q=pager+%26+co&page=2").text
    for path in ("/studies", "/jobs", "/audit"):
        assert "matches." in site.api.get(path, params={"q": "%\0'", "page": 10**30}).text


def test_the_api_is_documented(site):
    paths = site.api.get("/api/openapi.json").json()["paths"]
    page = site.api.get("/docs").text
    assert all(path in page for path in paths) and "/api/jobs/{job_id}/measure" in paths


def test_metrics_need_no_sign_in_and_name_no_patient(site):
    settled(site.node.store)
    with Client(site.address) as stranger:
        text = stranger.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    totals = site.api.get("/api/status").json()["totals"]
    assert samples["angionode_events_total", "analysed"] == totals["analysed"] >= 2
    assert samples["angionode_peer_up", "PACS"] == samples["angionode_ready",] == 1
    assert "ller" not in text and "1+1" not in text


def test_a_full_disk_ends_readiness_but_not_health(site, monkeypatch):
    wait_until(lambda: site.api.get("/readyz").ok)
    monkeypatch.setattr(site.node.store.spool, "free_bytes", lambda: -1)
    reply = site.api.get("/readyz")
    assert (reply.status_code, reply.text) == (503, "the disk is full\n")
    assert site.api.get("/healthz").ok and "The disk is full" in site.api.get("/").text
    assert site.api.post("/api/uploads", data=b"x").status_code == 507


def test_a_study_has_its_report_as_a_page_a_record_and_a_pdf(site):
    record = site.api.get("/api/studies/1/study.json").json()
    assert [run["status"] for run in record["runs"]] == ["analysed", "analysed"]
    assert record["summary"] in site.api.get("/studies/1").text
    pdf = site.api.get("/api/studies/1/report.pdf").content
    text = " ".join(pymupdf.open("pdf", pdf)[0].get_text().split())
    assert record["summary"] in text and "Müller, Zoë" in text


LINE = [[10, 10], [40, 50]]


@pytest.mark.parametrize(
    ("wish", "why"),
    [
        ({"action": "reject"}, "reject takes lesion"),
        ({"action": "reject", "lesion": "1.2"}, "no lesion with that id"),
        ({"action": "site", "lesion": "1.2", "segment": "99"}, "segment is one of"),
        ({"action": "ruler", "frame": 4, "line": LINE}, "frames 1 to 3"),
        ({"action": "ruler", "frame": 1, "line": [[0, 0], [1e9, 0]]}, "within 64 x 64"),
        ({"action": "calibrate", "frame": 1, "point": [5, 5]}, "french"),
        ({"action": "calibrate", "frame": 1, "line": LINE, "length_mm": 100}, "2.000 mm wide"),
        ({"action": "calibrate", "frame": 1, "line": LINE, "length_mm": 40}, "too wide to be true"),
        ({"action": "calibrate", "frame": 1, "line": [[0, 0], [5, 0]], "length_mm": 1}, "span 15"),
        ({"action": "undo", "edit": 1}, "can be undone"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused_with_a_reason(site, wish, why):
    reply = site.api.post("/api/reviews/2/edits", json=wish | {"seen": 0})
    assert reply.status_code == 422 and why in reply.json()["detail"]
    assert site.api.get("/api/reviews/2").json()["edits"] == []


def test_a_known_length_gives_the_scale_and_only_a_person_signs(site, tmp_path):
    tiny_run(tmp_path / "run.dcm")
    job_id = site.api.upload(tmp_path / "run.dcm")["job"]["id"]
    wish = {"action": "calibrate", "frame": 1, "line": LINE, "length_mm": 10, "seen": 0}
    result = site.api.post(f"/api/reviews/{job_id}/edits", json=wish).json()["result"]
    assert (result["mm_per_pixel"], result["lesions"][0]["reference_mm"]) == ([0.2, 0.2], 2.4)
    path = f"/api/studies/{job_id}/signature"
    seen = {"seen": site.api.get(path).json()["revision"]}
    assert site.api.post(path, json=seen).status_code == 403
    with sign_in_as(site) as reader:
        assert reader.post(path, json=seen).json()["message"] == "Signed. No peer gets this study."
    pdf = pymupdf.open("pdf", site.api.get(f"/api/studies/{job_id}/report.pdf").content)
    text = " ".join(" ".join(page.get_text() for page in pdf).split())
    assert "signed by Jane Doe" in text and "from a known length of 10 mm" in text
    assert "Unverified" not in text and "Not a cleared medical device" in text


def test_nothing_is_measured_with_the_scale_of_a_frame_where_the_table_stood_elsewhere(
    site, tmp_path
):
    per_frame = [
        groups(ProjectionPixelCalibrationSequence={"ObjectPixelSpacingInCenterOfBeam": [mm, mm]})
        for mm in (0.2, 0.25, 0.3)
    ]
    tiny_run(path := tmp_path / "run.dcm")
    edited(path, SOPClassUID=ENHANCED_XA, PerFrameFunctionalGroupsSequence=per_frame)
    job = site.api.upload(path)["job"]
    for frame, status in ((job["key_frame"] % 3 + 1, 422), (job["key_frame"], 200)):
        wish = {"action": "ruler", "frame": frame, "line": LINE, "seen": 0}
        assert site.api.post(f"/api/reviews/{job['id']}/edits", json=wish).status_code == status


def test_the_model_is_loaded_for_a_review_and_given_back_when_no_one_reviews(site, monkeypatch):
    def measurers():
        return [x for x in psutil.Process().children() if gauge.COMMAND[-1] in x.cmdline()]

    monkeypatch.setattr(on_call, "IDLE_S", 0)
    assert not measurers()
    assert site.api.get("/reviews/2").status_code == 303
    (process,) = wait_until(measurers)
    wait_until(lambda: not process.is_running())
