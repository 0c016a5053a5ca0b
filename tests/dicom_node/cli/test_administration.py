import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dicom_node.cli import app
from harness.node import running_node, settled, write_config
from harness.pacs import Pacs, send, tiny_run


@pytest.fixture(scope="module")
def pacs():
    with Pacs() as running:
        yield running


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs):
    folder = tmp_path_factory.mktemp("node")
    with running_node(folder, peers=[pacs.peer()], workers={"max_attempts": 1}) as running:
        yield running


@pytest.fixture
def angionode(node):
    def invoke(*arguments, status=0, config=node.config_path, **options):
        result = CliRunner().invoke(app, [*map(str, arguments), "--config", str(config)], **options)
        assert isinstance(result.exception, SystemExit | None), result.exception
        assert result.exit_code == status, result.output
        return result.output

    return invoke


def test_a_run_is_listed_shown_resent_reanalysed_and_erased(node, pacs, angionode, tmp_path):
    send(node.receiver.port, tiny_run(tmp_path / "run.dcm", PatientID="P\x1b[2J"))
    job = settled(node.store)[-1].id
    listed = angionode("jobs", "--state", "analysed")
    assert "P?[2J" in listed
    assert "65.0" in listed
    assert angionode("show", job).count("delivered") == 5
    assert json.loads(angionode("show", job, "--json"))["lesions"][0]["ds_percent"] == 65
    assert "nothing to retry" in angionode("retry", job, status=1)
    assert "5 deliveries" in angionode("resend", job)
    assert "Peers: PACS" in angionode("resend", job, "--to", "NOBODY", status=1)
    settled(node.store)
    assert f"job {job + 1}" in angionode("reanalyse", job)
    settled(node.store)
    assert sorted(map(len, pacs.offers.values())) == [1] * 5 + [2] * 5
    assert "Backed up" in angionode("backup", tmp_path / "backup")
    angionode("erase", "P\x1b[2J", input="n\n", status=1)
    assert "Erased 1" in angionode("erase", "P\x1b[2J", input="y\n")
    assert "no job" in angionode("show", job, status=1)
    entries = json.loads(angionode("audit", "command line", "--json"))["rows"][::-1]
    assert [x["action"] for x in entries] == ["resend", "reanalysis", "backup", "erase", "erase"]


def test_a_held_job_is_counted_retried_and_dismissed(node, angionode, tmp_path):
    run = tiny_run(tmp_path / "run.dcm")
    for shade in range(3):
        run.PixelData = bytes([shade]) + run.PixelData[1:]
        send(node.receiver.port, run)
    *_, second, third = settled(node.store)
    assert "2 held" in angionode("status")
    angionode("retry", second.id)
    angionode("dismiss", third.id)
    assert [job.state for job in settled(node.store)[-2:]] == ["analysed", "skipped"]
    assert json.loads(angionode("status", "--json"))["jobs"]["held"] == 0


def test_reload_takes_a_sound_file_and_nothing_else(node, pacs, angionode, tmp_path):
    folder, kept = node.config_path.parent, {"workers": {"max_attempts": 1}}
    rules = [{"name": "room 2", "match": {"StationName": "ROOM2"}, "action": "skip"}]
    dead = pacs.peer(name="DEAD", port=1, send_results=False)
    write_config(folder, peers=[pacs.peer(), dead], rules=rules, **kept)
    assert "reloaded" in angionode("reload")
    answers = angionode("echo", status=1)
    assert "PACS: answered" in answers
    assert "DEAD: cannot connect to 127.0.0.1:1: Connection refused" in answers

    for station, outcome in (("ROOM2", "skipped by rule 'room 2'"), ("ROOM1", "PACS gets: ")):
        tiny_run(tmp_path / "run.dcm", StationName=station)
        assert outcome in angionode("explain", tmp_path / "run.dcm")
        send(node.receiver.port, tmp_path / "run.dcm")
    assert [job.state for job in settled(node.store)[-2:]] == ["skipped", "analysed"]
    assert "Rejected" in angionode("explain", tmp_path / "run.dcm", "--calling-ae", "OTHER")
    assert "Refused with C000" in angionode("explain", node.config_path)

    write_config(folder, listen={"prot": 1})
    assert "did you mean port?" in angionode("reload", status=1)
    write_config(folder, listen={"port": 1})
    assert "listen.port: restart the node" in angionode("reload", status=1)
    assert len(node.config.peers) == 2
    write_config(folder, peers=[pacs.peer()], **kept)
    assert "valid" in angionode("check")


def test_check_finds_what_cannot_work(angionode, tmp_path):
    for key, settings in {
        "database_url": {"database_url": "mysql://x"},
        "console.certificate": {"console": {"certificate": "absent.pem", "key": "absent.key"}},
        "PEM pair": {"console": {"certificate": "angionode.toml", "key": "angionode.toml"}},
    }.items():
        assert key in angionode("check", config=write_config(tmp_path, **settings), status=1)


def test_a_command_does_not_make_up_an_empty_node(angionode, pacs, tmp_path):
    config = write_config(tmp_path, peers=[pacs.peer()])
    assert "No node has run" in angionode("status", config=config, status=1)
    assert "PACS: answered" in angionode("echo", config=config)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("--help", "numpy pydantic sqlalchemy"), ("status", "numpy pydicom alembic")],
)
def test_commands_load_only_what_they_need(node, tmp_path, command, unwanted):
    rules = [{"name": "a", "match": {"StationName": "A"}}]
    config = write_config(tmp_path, data_dir=node.config.data_dir, rules=rules)
    script = "from dicom_node.cli import app; app()"
    arguments = [sys.executable, "-X", "importtime", "-c", script, command]
    done = subprocess.run(
        arguments, env={"ANGIONODE_CONFIG": str(config)}, capture_output=True, text=True, check=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & set(unwanted.split())


def test_check_and_reload_refuse_a_model_that_does_not_load(tmp_path):
    def invoke(command):
        return CliRunner().invoke(app, [command, "--config", str(node.config_path)])

    (tmp_path / "empty").mkdir()
    with running_node(tmp_path, real_engine=True) as node:
        for command, model in (("check", "empty"), ("reload", "absent")):
            write_config(tmp_path, analysis={"model": model})
            result = invoke(command)
            assert result.exit_code == 1 and "analysis.model: " in result.output
        assert node.wait_for_workers(120) and node.why_not_ready() is None
        write_config(tmp_path, analysis={"threads": 1})
        assert invoke("reload").exit_code == 0
