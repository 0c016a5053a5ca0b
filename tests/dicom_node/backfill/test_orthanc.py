"""`angionode backfill` against a real Orthanc that lists at most three studies at a time."""

import threading
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from pydicom.uid import RLELossless, generate_uid
from typer.testing import CliRunner

from dicom_node.cli import app
from harness.node import all_jobs, files_in, running_node, settled, write_config
from harness.orthanc import running_orthanc
from harness.pacs import HOST, send, tiny_run, wait_until
from harness.programs import free_port
from harness.queue import analyse
from storage import retention
from storage.queue import backfills
from storage.queue.jobs import BACKGROUND, LIVE
from storage.records import history
from storage.store import Store

MOMENTS = [("20200302", f"{hour:02}1500") for hour in (0, 8, 9, 23)] + [("20191230", "120000")]
NEWEST = ("--since", "2020-03-02", "--limit", "1")


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory, port):
    """Five angiography studies of one run, each with a CT series, and a study of CT alone."""
    folder = tmp_path_factory.mktemp("orthanc")
    file = folder / "run.dcm"
    nodes = {"ANGIONODE": port, "MISLAID": free_port()}
    with running_orthanc(folder, nodes, LimitFindResults=3) as server:
        for number, (day, time) in enumerate([*MOMENTS, ("20200302", "100000")]):
            study = {"StudyDate": day, "StudyTime": time, "StudyInstanceUID": f"2.25.{number + 1}"}
            run = tiny_run(file, PatientID=f"Jörg{number}", **study)
            if number < len(MOMENTS):
                run.compress(RLELossless, generate_instance_uid=False)
                run.save_as(file)
                server.upload(file)
            run.Modality, run.SeriesInstanceUID = "CT", generate_uid()
            run.SOPInstanceUID = generate_uid()
            run.save_as(file)
            server.upload(file)
        yield server


@pytest.fixture
def settings(orthanc, port):
    peer = {"ae_title": "ORTHANC", "host": HOST, "port": orthanc.dicom_port, "send_results": True}
    return {"peers": [peer], "listen": {"port": port}, "workers": {"count": 0}}


def backfill(folder, *options):
    fixed = ["--since", "2019-12-01", "--until", "2020-03-31", "--rate", "6000"]
    config = ["--reserve-gb", "0", "--config", str(folder / "angionode.toml")]
    result = CliRunner().invoke(app, ["backfill", "ORTHANC", *fixed, *config, *map(str, options)])
    assert isinstance(result.exception, SystemExit | None), result.exc_info
    return result


@contextmanager
def in_background(folder, *options):
    results = []
    thread = threading.Thread(
        target=lambda: results.append(backfill(folder, *options)), daemon=True
    )
    thread.start()
    yield results
    thread.join(60)


def test_a_dry_run_counts_past_the_cap_and_fetches_nothing(tmp_path, settings):
    write_config(tmp_path, **settings)
    result = backfill(tmp_path, "--dry-run")
    assert result.exit_code == 0
    assert [line.split() for line in result.stdout.splitlines()[2:]] == [
        ["2020", "4", "4"],
        ["2019", "1", "1"],
    ]
    (tmp_path / "ids").write_text("Jörg4\nJörg5\n")
    assert backfill(tmp_path, "--dry-run", "--patients", tmp_path / "ids").stdout.startswith("1 st")
    with closing(Store(tmp_path / "data")) as store:
        assert all_jobs(store) == []


@pytest.mark.parametrize("method", ["move", "get"])
def test_it_resumes_and_queues_each_run_once_in_the_background_for_no_peer(
    tmp_path, settings, method
):
    with running_node(tmp_path, **settings) as node:
        assert "Fetched 2 studies" in backfill(tmp_path, "--method", method, "--limit", 2).stdout
        rest = backfill(tmp_path, "--method", method)
        assert (rest.exit_code, "Fetched 3 studies, 3 objects" in rest.stdout) == (0, True)
        queued = all_jobs(node.store)
        assert [job.study_uid for job in queued] == [f"2.25.{number}" for number in (4, 3, 2, 1, 5)]
        for job in queued:
            assert (job.origin, job.priority, job.destinations) == ("backfill", BACKGROUND, {})
            assert RLELossless.encode() in node.store.spool.path(job.file).read_bytes()
        assert not files_in(node.store, "partial")


def test_a_live_run_of_the_very_study_that_is_being_moved_stays_live(tmp_path, settings, port):
    with running_node(tmp_path, **settings) as node:
        backfill(tmp_path, *NEWEST)
        backfills.begin(node.store, "ORTHANC", "2.25.4", {}, by_move=True)
        run = tiny_run(tmp_path / "live.dcm", StudyInstanceUID="2.25.4")
        assert send(port, run, calling_ae="ORTHANC") == 0
        live = all_jobs(node.store)[-1]
        assert (live.origin, live.priority, list(live.destinations)) == (
            "received",
            LIVE,
            ["ORTHANC"],
        )


def test_without_a_move_originator_an_expected_study_s_runs_are_not_sent(tmp_path, settings, port):
    with running_node(tmp_path, **settings) as node:
        backfills.begin(node.store, "ORTHANC", "2.25.4", {}, by_move=True)
        for study_uid in ("2.25.4", "2.25.9"):
            run = tiny_run(tmp_path / "run.dcm", StudyInstanceUID=study_uid)
            assert send(port, run, calling_ae="ORTHANC") == 0
        assert [job.origin for job in all_jobs(node.store)] == ["backfill", "received"]


def test_it_waits_for_the_queue_to_drain(tmp_path, settings):
    write_config(tmp_path, **settings)
    options = ("--method", "get", "--limit", 2, "--max-queued", 1)
    with closing(Store(tmp_path / "data")) as store, in_background(tmp_path, *options) as results:
        wait_until(lambda: any(backfills.asked_before(store, "ORTHANC", ()).values()))
        threading.Event().wait(0.7)
        assert len(all_jobs(store)) == 1
        analyse(store)
        wait_until(lambda: results)
        assert len(all_jobs(store)) == 2
    assert "waiting for a worker" in results[0].stderr


def test_it_stops_rather_than_take_the_disk_from_live_runs(tmp_path, settings):
    write_config(tmp_path, **settings)
    result = backfill(tmp_path, *NEWEST, "--method", "get", "--reserve-gb", 1e9)
    assert (result.exit_code, "--reserve-gb" in result.stderr) == (1, True)


def test_a_move_that_fails_is_tried_again_by_the_next_backfill(tmp_path, settings):
    listen = {"ae_title": "MISLAID", "port": free_port()}
    with running_node(tmp_path, **settings | {"listen": listen}):
        result = backfill(tmp_path)
        assert (result.exit_code, "Stopped after 3 failures" in result.stderr) == (1, True)
    with running_node(tmp_path, **settings) as node:
        assert "Fetched 5 studies" in backfill(tmp_path).stdout
        assert [job.study_uid for job in all_jobs(node.store)][:2] == ["2.25.1", "2.25.5"]


def test_a_period_that_starts_after_yesterday_is_refused_and_not_found_empty():
    result = CliRunner().invoke(app, ["backfill", "PACS", "--since", "9999-01-01"])
    assert result.exit_code == 2 and "yesterday" in result.output


def test_a_pacs_that_does_not_know_the_node_is_explained(tmp_path, settings):
    write_config(tmp_path, **settings | {"listen": {"ae_title": "STRANGER"}})
    result = backfill(tmp_path, "--dry-run")
    assert (result.exit_code, "STRANGER" in result.stderr) == (1, True)


def test_results_reach_the_pacs_only_when_asked_for_and_then_once(tmp_path, settings, orthanc):
    def reports():
        return orthanc.post("/tools/find", {"Level": "Series", "Query": {"Modality": "SR"}})

    study = {"StudyDate": "20180505", "StudyInstanceUID": "2.25.50"}
    tiny_run(tmp_path / "run.dcm", **study)
    orthanc.upload(tmp_path / "run.dcm")
    its_day = ("--since", "2018-05-05", "--until", "2018-05-05")
    with running_node(tmp_path, **settings | {"workers": {"count": 1}}) as node:
        backfill(tmp_path, *its_day)
        assert ([job.state for job in settled(node.store)], reports()) == (["analysed"], [])
        for options in (["--send"], ["--send", "--again"], ["--again", "--method", "get"]):
            assert backfill(tmp_path, *its_day, *options).exit_code == 0
            assert (len(settled(node.store)), len(reports())) == (1, 1)
        assert history.search_audit(node.store, "backfill").rows


@pytest.mark.parametrize("method", ["move", "get"])
def test_a_run_that_retention_has_removed_is_fetched_again(tmp_path, settings, method):
    settings["peers"][0]["send_results"] = False
    with running_node(tmp_path, **settings) as node:
        backfill(tmp_path, *NEWEST)
        job_id = analyse(node.store)
        assert retention.apply_retention(node.store, timedelta(0)) == 1
        options = ["--method", method, "--config", str(node.config_path)]
        assert "is back" in CliRunner().invoke(app, ["fetch", str(job_id), *options]).output
        assert [(job.id, bool(job.file)) for job in all_jobs(node.store)] == [(job_id, True)]
