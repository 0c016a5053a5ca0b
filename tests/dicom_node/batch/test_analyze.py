import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest
from PIL import Image
from typer.testing import CliRunner

from dicom_node.batch.command import make_request
from dicom_node.batch.pools import WORKER_DIED, on_processes
from dicom_node.batch.task import FileTask
from dicom_node.cli import app
from engine.options import EngineOptions
from engine.simulator import VesselRanges, simulate_vessel
from harness.node import ANGIONODE
from harness.pacs import wait_until
from harness.programs import free_port, run
from harness.xa import as_bytes, xa_file

VESSEL = simulate_vessel(3, VesselRanges(reference_px=(14, 16), ds_percent=(55, 55)))
FRAME = as_bytes([VESSEL.frame])
BOX = "--box=" + ",".join(map(str, VESSEL.truth.box))


def analyze(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)])


def results_in(out):
    return {path.parent.name: json.loads(path.read_text()) for path in out.glob("*/result.json")}


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(FRAME[0]).save(path)
    return path


def test_a_box_is_measured_in_dicom_and_pictures_and_a_bad_file_stops_nothing(tmp_path):
    picture(tmp_path / "in" / "plain.png")
    xa_file(tmp_path / "in" / "run.dcm", FRAME.repeat(3, axis=0), spacing_mm=(0.2, 0.2))
    (tmp_path / "in" / "bad.dcm").write_text("no")
    (tmp_path / "in" / "notes.txt").write_text("no")
    done = analyze(tmp_path / "in", tmp_path / "gone.dcm", "--out", tmp_path / "out", BOX)
    results = results_in(tmp_path / "out")
    assert done.exit_code == 1
    assert "notes.txt" in done.output
    statuses = {name: result["status"] for name, result in results.items()}
    assert statuses == {"bad": "failed", "gone": "failed", "plain": "analysed", "run": "analysed"}
    (in_px,), (in_mm,) = results["plain"]["lesions"], results["run"]["lesions"]
    assert in_px["ds_percent"] == in_mm["ds_percent"] == pytest.approx(55, abs=8)
    assert (in_px["mld_mm"], in_mm["mld_mm"]) == (None, pytest.approx(in_px["mld_px"] / 5, 1e-3))
    assert (tmp_path / "out" / "plain" / "picture.png").exists()
    assert len(list((tmp_path / "out").glob("*/*.dcm"))) == 5


def test_frame_and_method_reach_the_engine(tmp_path):
    run = xa_file(tmp_path / "1.2.840.77", FRAME.repeat(3, axis=0))
    done = analyze(run, "--out", tmp_path / "out", BOX, "--frame=3", "--method=skeleton")
    result = results_in(tmp_path / "out")["1.2.840.77"]
    assert (done.exit_code, result["key_frame"], result["lesions"][0]["method"]) == (
        0,
        3,
        "skeleton",
    )


@pytest.mark.parametrize(
    "option", ["--box=1,2,3", "--box=5,5,1,1", "--box=0,0,nan,9", "--frame=0", "--model=nowhere"]
)
def test_a_bad_option_is_refused_before_any_work(tmp_path, option):
    assert analyze(picture(tmp_path / "a.png"), "--out", tmp_path / "out", option).exit_code == 2
    assert not (tmp_path / "out").exists()


def test_no_input_is_an_error(tmp_path):
    assert analyze(tmp_path, "--out", tmp_path / "out").exit_code == 1


def test_inputs_that_share_a_stem_keep_their_own_folders_across_commands(tmp_path):
    out = tmp_path / "out"
    first = [picture(tmp_path / name) for name in ("a/x.png", "a/X.tif", "a/x-2.png")]
    analyze(*first, first[0], "--out", out, BOX)
    analyze(picture(tmp_path / "b/x.png"), first[1], "--out", out, BOX)
    owners = {p.parent.name: json.loads(p.read_text())["path"] for p in out.glob("*/input.json")}
    assert len({name.casefold() for name in owners}) == len(set(owners.values())) == 4
    assert [owners["x"], owners["x-2"]] == [str(first[0]), str(first[2])]


def test_an_image_beside_earlier_results_is_an_input_and_they_are_not(tmp_path):
    analyze(xa_file(tmp_path / "a.dcm", FRAME), "--out", tmp_path, BOX)
    picture(tmp_path / "a" / "b.png")
    done = analyze(tmp_path, "--out", tmp_path, BOX)
    assert "1 analysed, 1 done earlier." in done.output
    assert set(results_in(tmp_path)) == {"a", "b"}


def test_only_what_is_missing_or_out_of_date_is_done_again(tmp_path):
    inputs = [picture(tmp_path / f"{name}.png") for name in "abc"]
    command = tmp_path, "--out", tmp_path / "out", BOX
    assert "3 analysed." in analyze(*command).output
    (tmp_path / "out" / "a" / "result.json").unlink()
    before = inputs[1].stat()
    os.utime(picture(inputs[1]), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "2 analysed, 1 done earlier." in analyze(*command).output
    assert "3 done earlier." in analyze(*command).output
    assert "3 analysed." in analyze(*command, "--no-resume").output
    assert "3 analysed." in analyze(*command, "--min-ds=50").output


@pytest.mark.parametrize("named", [".", "DICOMDIR"])
def test_a_cd_gives_its_runs_and_not_its_viewer(tmp_path, named):
    disc = tmp_path / "cd"
    picture(disc / "VIEWER" / "logo.png")
    (disc / "AUTORUN.INF").write_text("[autorun]")
    for series in ("SE1", "SE2"):
        (disc / series).mkdir()
        xa_file(disc / series / "IM1", FRAME, PatientID=series)
    run("dcmmkdir", "+r", "+id", disc, "+D", disc / "DICOMDIR", "SE1", "SE2")
    assert analyze(disc / named, "--out", tmp_path / "out", BOX).exit_code == 0
    assert set(results_in(tmp_path / "out")) == {"IM1", "IM1-2"}


DIES_ON_B = """
import os
from dicom_node.batch.task import Finished
from dicom_node.supervised import serve
serve(lambda task: os._exit(9) if task.path.name == "b" else Finished(task, "analysed", ""))
"""


def test_a_file_that_kills_its_worker_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("dicom_node.batch.pools.COMMAND", (sys.executable, "-c", DIES_ON_B))
    request = make_request(EngineOptions(), None, None)
    tasks = [FileTask(tmp_path / name, tmp_path / name, request) for name in "abc"]
    statuses = {done.task.path.name: done.status for done in on_processes(tasks, 2)}
    assert statuses == {"a": "analysed", "b": "failed", "c": "analysed"}
    assert results_in(tmp_path)["b"]["reason"] == WORKER_DIED


def started(stack, *command):
    process = stack.enter_context(psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL))
    stack.callback(stop, process)
    return process


def stop(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()


@pytest.fixture
def archive(tmp_path):
    for index in range(40):
        picture(tmp_path / "in" / f"{index}.png")
    return tmp_path / "in", "--out", tmp_path / "out", BOX


def assert_all_measured_alike(out):
    results = list(results_in(out).values())
    assert len(results) == 40
    assert results[0]["lesions"][0]["ds_percent"] == pytest.approx(55, abs=8)
    assert all(result == results[0] for result in results)


def test_a_killed_batch_leaves_no_worker_and_resumes(tmp_path, archive):
    with ExitStack() as stack:
        batch = started(stack, *ANGIONODE, "analyze", *archive, "--processes=2")
        wait_until(lambda: results_in(tmp_path / "out"))
        workers = batch.children()
    assert len(workers) >= 2
    wait_until(lambda: not any(map(is_alive, workers)))
    finished = len(results_in(tmp_path / "out"))
    assert f"{40 - finished} analysed, {finished} done earlier" in analyze(*archive).output
    assert_all_measured_alike(tmp_path / "out")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_dask_cluster_finishes_although_a_worker_is_killed(tmp_path, archive):
    from distributed import Client

    port = free_port()
    address, dask = f"tcp://127.0.0.1:{port}", (sys.executable, "-m", "dask")
    local = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    with ExitStack() as stack:
        started(stack, *dask, "scheduler", f"--port={port}", *local)
        worker = *dask, "worker", address, "--nthreads=1", "--no-nanny", *local
        victim, _ = [started(stack, *worker, f"--name={name}") for name in ("victim", "other")]
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        batch = started(stack, *ANGIONODE, "analyze", *archive, "--scheduler", address)
        wait_until(lambda: len(results_in(tmp_path / "out")) >= 4)
        victim.suspend()
        # Its tasks are held, so the batch cannot end until they are handed to the other worker.
        assert all(client.processing().values())
        victim.kill()
        assert batch.wait(120) == 0
    assert_all_measured_alike(tmp_path / "out")
