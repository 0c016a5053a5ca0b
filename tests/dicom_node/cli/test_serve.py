import json
import re
import signal
import stat
import subprocess

import psutil

from harness import scripted
from harness.node import (
    ANGIONODE,
    CALLER,
    SCRIPTED,
    NodeProcess,
    all_jobs,
    settled,
    write_config,
)
from harness.pacs import Pacs, half_sent, send, tiny_run, wait_until
from harness.programs import program
from storage.queue import nodes

PATIENT = {"PatientName": "Secret^Name", "PatientID": "SECRET-7", "PatientBirthDate": "19470229"}


def test_sigterm_drains_and_the_log_names_no_patient(tmp_path):
    with Pacs() as pacs:
        settings = {"peers": [pacs.peer()], "workers": {"max_attempts": 1}}
        with NodeProcess.configured(tmp_path, **settings) as node, node.store() as store:
            for cue in ("raise", "slow"):
                assert send(node.port, tiny_run(tmp_path / "run.dcm", cue, **PATIENT)) == 0
            node.process.send_signal(signal.SIGHUP)
            wait_until(lambda: all_jobs(store)[-1].state == "running")
            assert "openvino" not in "".join(m.path for m in node.process.memory_maps())
            # As systemd does, to every process of the service.
            processes = [node.process, *node.process.children()]
            with half_sent(node.port, tiny_run(tmp_path / "run.dcm", **PATIENT)) as finish:
                for process in processes:
                    process.terminate()
                assert finish() == 0
            assert node.process.wait(60) == 0
            assert not any(process.is_running() for process in processes)
            assert [job.state for job in all_jobs(store)[:2]] == ["held", "analysed"]
            assert (len(all_jobs(store)), nodes.alive(store)) == (3, [])
    assert len(pacs.stored) >= 5
    log = node.log.read_text()
    events = {json.loads(line)["event"] for line in log.splitlines()}
    assert events >= {"queued", "analysis ended", "analysed", "sent", "reloaded", "stopped"}
    assert not re.search("secret|19470229", log, re.IGNORECASE)
    for path in (tmp_path / "data").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_worker_process_shares_the_queue(tmp_path):
    with (
        NodeProcess.configured(tmp_path, peers=[CALLER], workers={"count": 0}) as node,
        node.store() as store,
        psutil.Popen([*SCRIPTED, "worker", "--config", node.path], cwd=scripted.ROOT) as worker,
    ):
        try:
            send(node.port, tiny_run(tmp_path / "run.dcm"))
            assert settled(store)[0].state == "analysed"
            second = subprocess.run(
                [*SCRIPTED, "serve", "--config", node.path], cwd=scripted.ROOT, capture_output=True
            )
            assert (second.returncode, b"cannot listen" in second.stderr) == (1, True)
        finally:
            worker.terminate()


def test_serve_ends_with_an_error_when_the_bundle_is_missing(tmp_path):
    config = write_config(tmp_path, analysis={"model": "absent"})
    done = subprocess.run(
        [*ANGIONODE, "serve", "--config", config], capture_output=True, timeout=120
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(b"analysis: ")


def test_the_demo_measures_its_stenosis_and_connects_only_to_its_peer(tmp_path, monkeypatch):
    monkeypatch.setenv("ANGIONODE_DATA_DIR", str(tmp_path / "real node"))
    trace = [
        program("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        "connect,sendto",
        "-o",
        tmp_path / "trace",
    ]
    done = subprocess.run(
        [*trace, *ANGIONODE, "demo", "--out", tmp_path / "demo"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    measured, true = re.search(r"Diameter stenosis +(\d+) % +(\d+) %", done.stdout).groups()
    assert abs(int(measured) - int(true)) <= 10
    assert (tmp_path / re.search("Picture: (.*)", done.stdout)[1]).read_bytes()[1:4] == b"PNG"
    assert "the PACS has 6 more series" in done.stdout
    assert "QCA report, 3 runs: 1 lesion, mid LAD DS" in done.stdout
    assert (tmp_path / "demo" / "report.pdf").read_bytes()[:4] == b"%PDF"
    assert not (tmp_path / "real node").exists()

    called = re.findall(r"sa_family=AF_INET6?, (.*?)}", (tmp_path / "trace").read_text())
    assert all('"127.0.0.1"' in address for address in called)
    assert len(set(called)) == 2, "the stand-in PACS and the node"
