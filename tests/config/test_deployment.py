"""The deployment files, as far as they can be tried without a container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from dicom_node.config import load_config
from harness.console import Client
from harness.node import all_jobs, running_node, settled, write_config
from harness.pacs import HOST, tiny_run, wait_until
from harness.programs import free_port, program, run
from harness.scripted import ROOT

COMPOSE, DOCKER = ROOT / "config" / "compose", ROOT / "config" / "docker"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
PASSWORD = "made-up-for-this-test"


def instruction(name):
    return json.loads(re.search(rf"^{name} .*?(\[.*\])$", DOCKERFILE, re.M)[1])


@contextmanager
def started(command, **environment):
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def orthanc_configuration(folder, http_port, dicom_port, node_port):
    """The compose file's own, with loopback and temporary paths for the containers'."""
    settings = json.loads((COMPOSE / "orthanc.json").read_text())
    settings["DicomModalities"]["angionode"] |= {"Host": HOST, "Port": node_port}
    settings |= dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder / "db"))
    settings |= {"HttpPort": http_port, "DicomPort": dicom_port, "RemoteAccessAllowed": False}
    settings["LuaScripts"] = [str(COMPOSE / Path(path).name) for path in settings["LuaScripts"]]
    (folder / "orthanc.json").write_text(json.dumps(settings))
    return folder / "orthanc.json"


def test_the_entry_command_and_orthanc_make_a_round_trip(tmp_path):
    program("openssl")
    etc, volume = shutil.copytree(DOCKER, tmp_path / "etc"), tmp_path / "volume"
    volume.mkdir()
    shutil.copy(COMPOSE / "angionode.toml", etc)
    scripted = etc / "angionode"
    scripted.write_text(f'#!/bin/sh\nexec {sys.executable} -m harness.scripted "$@"\n')
    scripted.chmod(0o755)
    node_port, console_port, http_port, dicom_port = (free_port() for _ in range(4))
    on_loopback = {
        "CONFIG": volume / "angionode.toml",
        **dict.fromkeys(("LISTEN__HOST", "CONSOLE__HOST", "PEERS__1__HOST"), HOST),
        **{"LISTEN__PORT": node_port, "CONSOLE__PORT": console_port, "PEERS__1__PORT": dicom_port},
        "STUDY__QUIET_S": 0,
    }
    environment = {f"ANGIONODE_{key}": str(value) for key, value in on_loopback.items()}
    entry = [word.replace("/etc/angionode", str(etc)) for word in instruction("ENTRYPOINT")]
    check = instruction("HEALTHCHECK")[-1].replace("11180", str(console_port))

    def is_healthy():
        return not subprocess.run([sys.executable, "-c", check], capture_output=True).returncode

    def modalities():
        with suppress(OSError):
            series = orthanc.get("/series?expand").json()
            return sorted(one["MainDicomTags"]["Modality"] for one in series)
        return None

    assert not is_healthy()
    configuration = orthanc_configuration(tmp_path, http_port, dicom_port, node_port)
    path = f"{etc}{os.pathsep}{os.environ['PATH']}"
    with (
        started([program("Orthanc"), configuration], PACS_PASSWORD=PASSWORD),
        started([*entry, *instruction("CMD")], PATH=path, **environment) as node,
        Client(f"http://{HOST}:{http_port}") as orthanc,
    ):
        wait_until(is_healthy)
        orthanc.auth = ("admin", PASSWORD)
        wait_until(lambda: modalities() == [])
        assert orthanc.get("/series", auth=("admin", "${PACS_PASSWORD}")).status_code == 401
        tiny_run(tmp_path / "other.dcm", Modality="RF")
        tiny_run(tmp_path / "run.dcm")
        for name in ("other.dcm", "run.dcm"):
            assert orthanc.post("/instances", data=(tmp_path / name).read_bytes()).ok
        wait_until(lambda: {"SEG", "SR", "PR"} <= set(modalities()))

        secret = (volume / "data" / "console-secret").read_text().strip()
        with Client(f"https://{HOST}:{console_port}", secret, str(volume / "console.pem")) as api:
            assert (
                "Secure" in api.post("/api/session", json={"secret": secret}).headers["Set-Cookie"]
            )
            assert api.get("/api/status").json()["totals"]["received"] == 1
        assert len(orthanc.get("/jobs").json()) == 1
    assert node.returncode == 0


@contextmanager
def routing_orthanc(folder, node_port, pauses="1, 1"):
    """With the script's pauses for a node that is away, and for a refused run, in seconds."""
    http_port = free_port()
    configuration = orthanc_configuration(folder, http_port, free_port(), node_port)
    text, script = (COMPOSE / "route.lua").read_text(), folder / "route.lua"
    assert "= 5, 60," in text
    script.write_text(text.replace("= 5, 60,", f"= {pauses},"))
    settings = json.loads(configuration.read_text())
    configuration.write_text(json.dumps(settings | {"LuaScripts": [str(script)]}))

    def answers():
        with suppress(OSError):
            return orthanc.get("/system").ok

    with (
        started([program("Orthanc"), configuration], PACS_PASSWORD=PASSWORD) as process,
        Client(f"http://{HOST}:{http_port}") as orthanc,
    ):
        orthanc.auth = ("admin", PASSWORD)
        wait_until(answers)
        yield orthanc
        process.terminate()
        assert process.wait(60) == 0


def upload(orthanc, folder, patient_id):
    file = tiny_run(folder / "run.dcm", PatientID=patient_id)
    file.Rows *= 2 if patient_id == "damaged" else 1
    file.save_as(folder / "run.dcm")
    return orthanc.post("/instances", data=(folder / "run.dcm").read_bytes()).json()["ID"]


def failed_jobs(orthanc):
    return [job for job in orthanc.get("/jobs?expand").json() if job["State"] == "Failure"]


def test_orthanc_answers_and_stops_while_it_waits_and_a_restart_forgets_no_run(tmp_path):
    node_port = free_port()
    # A script that slept through its pause would outlast every timeout here.
    with routing_orthanc(tmp_path, node_port, pauses="3600, 3600") as orthanc:
        ids = [upload(orthanc, tmp_path, x) for x in ("first", "damaged", "deleted", "last")]
        wait_until(lambda: failed_jobs(orthanc))
        assert orthanc.delete(f"/instances/{ids[2]}").ok
        assert len(orthanc.get("/jobs").json()) == 1
    with (
        running_node(tmp_path, listen={"port": node_port}) as node,
        routing_orthanc(tmp_path, node_port, pauses="3600, 3600"),
    ):
        listed = tmp_path / "db" / "angionode-waiting.txt"
        wait_until(lambda: listed.read_text().split() == [ids[1]])
        assert sorted(job.patient_id for job in settled(node.store)) == ["first", "last"]


def test_orthanc_waits_for_a_node_that_is_down_and_then_for_its_full_disk(tmp_path):
    node_port = free_port()
    settings = {"listen": {"port": node_port}, "workers": {"count": 0}}
    with routing_orthanc(tmp_path, node_port) as orthanc:
        upload(orthanc, tmp_path, "patient")
        wait_until(lambda: failed_jobs(orthanc))
        with running_node(tmp_path, housekeeping={"min_free_gb": 100_000}, **settings) as node:
            wait_until(lambda: "A700" in str(failed_jobs(orthanc)))
            write_config(tmp_path, **settings)
            node.reload("test")
            wait_until(lambda: orthanc.get("/system").ok and all_jobs(node.store))


def test_the_compose_file_and_the_configurations_agree():
    services = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]
    node, orthanc = load_config(COMPOSE / "angionode.toml"), COMPOSE / "orthanc.json"
    pacs = json.loads(orthanc.read_text())
    (peer,), (modality,) = node.peers, pacs["DicomModalities"].values()
    assert {peer.host, modality["Host"]} == set(services)
    assert (peer.port, modality["Port"]) == (pacs["DicomPort"], node.listen.port)
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        mounted = [volume.split(":")[0] for volume in service["volumes"] if volume[0] == "."]
        assert all((COMPOSE / name).is_file() for name in mounted)


def test_the_image_alone_sends_results_to_nobody():
    config = load_config(DOCKER / "angionode.toml")
    assert not config.destinations() and [peer.host for peer in config.callers] == [HOST]


def test_systemd_accepts_the_unit(tmp_path):
    text = (ROOT / "config" / "angionode.service").read_text()
    unit = tmp_path / "angionode.service"
    unit.write_text(text.replace("/opt/angionode", sys.prefix))
    assert "angionode.service" not in run("systemd-analyze", "verify", "--man=no", unit)
