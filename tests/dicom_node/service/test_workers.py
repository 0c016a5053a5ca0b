import errno
import os
import re
from io import BytesIO

import psutil
import pytest
from PIL import Image
from structlog.testing import capture_logs

from dicom_node.config import ConfigError
from harness.node import CALLER, files_in, running_node, settled, write_config
from harness.pacs import send, tiny_run, wait_until
from storage.queue import jobs
from storage.records import history

LIMITS = {"max_memory_mb": 500, "max_attempts": 1}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("node"), peers=[CALLER], workers=LIMITS) as running:
        yield running


def outcomes(node, tmp_path, *cues):
    for cue in cues:
        assert send(node.receiver.port, tiny_run(tmp_path / "run.dcm", cue)) == 0
    return settled(node.store, 300)[-len(cues) :]


def test_runs_that_break_their_worker_are_held_and_the_rest_flow_on(node, tmp_path):
    held = []
    for limits, cues in (({"timeout_s": 0.5}, ["hang"]), ({}, ["crash", "hog", "raise", None])):
        write_config(node.config_path.parent, peers=[CALLER], workers=LIMITS | limits)
        node.reload("test")
        held += outcomes(node, tmp_path, *cues)
    sound = held.pop()
    causes = ["longer than 0.5 s", "crashed its worker (Killed)", "more than 500 MB", "ValueError"]
    for job, cause in zip(held, causes, strict=True):
        assert job.state == "held"
        assert cause in job.reason
        assert "Secret" not in job.reason
    assert (sound.state, sound.key_frame, sound.lesion_count) == ("analysed", 3, 1)
    assert files_in(node.store, "partial") == []


def test_a_fault_in_the_engine_leaves_its_place_in_the_job_and_the_log(node, tmp_path):
    with capture_logs() as lines:
        (job,) = outcomes(node, tmp_path, "raise")
        (line,) = wait_until(lambda: [x for x in lines if x["event"] == "analysis ended"])
    assert re.search(r"raised ValueError at scripted.py:\d+ < process.py:\d+", job.reason)
    assert (job.state, line["job"], line["reason"]) == ("held", job.id, job.reason)
    assert "Secret" not in str(lines)


def test_a_worker_killed_while_idle_costs_no_job_a_try(node, tmp_path):
    node.wait_for_workers(60)
    (worker,) = [p for p in psutil.Process().children() if "scripted" in " ".join(p.cmdline())]
    worker.kill()
    wait_until(lambda: not worker.is_running())
    (job,) = outcomes(node, tmp_path, None)
    assert (job.state, job.attempts) == ("analysed", 0)


def test_a_job_whose_end_could_not_be_recorded_is_done_again(node, tmp_path, monkeypatch):
    finish = jobs.finish

    def full(*_):
        monkeypatch.setattr(jobs, "finish", finish)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(jobs, "finish", full)
    monkeypatch.setattr("dicom_node.service.supervisor.PAUSE_S", 0)
    (job,) = outcomes(node, tmp_path, None)
    assert (job.state, job.attempts) == ("analysed", 0)


def test_uploads_and_chosen_frames_go_through_the_workers_and_to_no_peer(node, tmp_path):
    operations, picture = node.operations("test"), BytesIO()
    Image.linear_gradient("L").save(picture, "PNG")
    tiny_run(tmp_path / "run.dcm")
    contents = (picture.getvalue(), b"text", (tmp_path / "run.dcm").read_bytes())
    for content in contents:
        partial = node.store.spool.partial("test")
        partial.write_bytes(content)
        run_id = operations.submit(partial)
    assert [job.state for job in settled(node.store)[-3:]] == ["analysed", "failed", "analysed"]
    measured = operations.measure(run_id, frame_index=0, box=(1, 1, 60, 60))
    settled(node.store)
    detail = history.job_detail(node.store, measured)
    assert (detail.job.key_frame, detail.deliveries) == (1, [])
    assert (detail.lesions[0].ds_percent, detail.lesions[0].mld_mm) == (65, pytest.approx(1.26))


def test_a_worker_killed_while_loading_is_started_again(tmp_path):
    others = set(psutil.Process().children())
    with running_node(tmp_path) as node:
        wait_until(lambda: set(psutil.Process().children()) - others).pop().kill()
        assert node.wait_for_workers(120)


def test_a_missing_bundle_is_an_error(tmp_path):
    with running_node(tmp_path, real_engine=True, analysis={"model": "absent"}) as node:
        with pytest.raises(ConfigError, match="absent"):
            node.wait_for_workers(60)
        assert "absent" in node.why_not_ready()
