"""What probes, metrics, lists and the overview say while things are wrong."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from dicom_node.cli import app
from dicom_node.console.api import monitoring
from dicom_node.results.xa import write_xa
from dicom_node.service import housekeeping, readiness
from dicom_node.service.node import Node
from harness.console import running_site
from harness.disks import fill, small_disk, use_up_inodes
from harness.node import NodeProcess, all_jobs, files_in, running_node, settled
from harness.pacs import HOST, Pacs, send, tiny_run, wait_until
from harness.programs import free_port, run
from harness.scripted import ROOT
from storage import schema
from storage.queue import nodes

ALERTS = re.findall(
    r'^(angionode_\w+)(?:{state="(\w+)"})? (==|>) (\d+)$',
    (ROOT / "docs/console.md").read_text(),
    re.M,
)


def samples(site):
    families = text_string_to_metric_families(site.api.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def firing(site):
    """Of the alerts that the manual suggests. Each must have a series to look at."""
    found, names = samples(site), set()
    assert len(ALERTS) == 6
    for name, state, sign, limit in ALERTS:
        values = [x.value for x in found if (x.name, x.labels.get("state", "")) == (name, state)]
        assert values, name
        if any(value == int(limit) if sign == "==" else value > int(limit) for value in values):
            names.add(name.removeprefix("angionode_"))
    return names


def why_not_ready(site):
    reply = site.api.get("/readyz")
    (ready,) = (sample.value for sample in samples(site) if sample.name == "angionode_ready")
    assert (reply.status_code, ready) == (503, 0)
    return reply.text


def wait_until_ready(site):
    wait_until(lambda: site.api.get("/readyz").ok)


def command(path, *arguments):
    return CliRunner().invoke(app, [*arguments, "--config", str(path)])


def arrive(site, folder, **attributes):
    assert send(site.node.receiver.port, tiny_run(folder / "run.dcm", **attributes)) == 0
    return wait_until(lambda: (job := all_jobs(site.node.store)[-1]).finished_at and job)


def test_readiness_is_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(readiness, "LOCK_WAIT_S", 0.2)
    with small_disk(tmp_path / "disk") as disk, running_site(tmp_path, data_dir=disk) as site:
        wait_until_ready(site)
        runs = disk / "runs"
        run("mount", "--bind", "-o", "ro", runs, runs)
        try:
            assert "Read-only file system" in why_not_ready(site)
        finally:
            run("umount", "--lazy", runs)
        wait_until_ready(site)
        with closing(sqlite3.connect(site.node.store.engine.url.database, timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert why_not_ready(site) == "the database is locked\n"
        wait_until_ready(site)
        use_up_inodes(disk)
        assert "No space left" in why_not_ready(site)


def test_a_node_is_not_ready_until_some_worker_runs_and_no_metric_is_absent(tmp_path):
    with running_site(tmp_path, workers={"count": 0}, listen={"port": free_port()}) as site:
        assert why_not_ready(site) == "no worker is running\n"
        values = {sample.name: sample.value for sample in samples(site)}
        assert values["angionode_workers"] == values["angionode_median_job_seconds"] == 0
        with Node(site.node.config_path, serves=False):
            wait_until_ready(site)


@pytest.mark.parametrize("fault", ["aborts", "down"])
def test_a_peer_that_takes_nothing_shows_and_fires_an_alert(tmp_path, monkeypatch, fault):
    slow = {"longest_wait_s": 3600}
    with Pacs() as pacs, running_site(tmp_path, peers=[pacs.peer()], delivery=slow) as site:
        wait_until_ready(site)
        assert site.api.post("/api/peers/echo?name=PACS").ok and not firing(site)
        pacs.answer = lambda dataset: None
        if fault == "down":
            pacs.stop()
        job = arrive(site, tmp_path)
        wait_until(lambda: "peer_up" in firing(site))
        assert site.api.post("/api/peers/echo?name=PACS").ok == (fault == "aborts")
        assert firing(site) == {"peer_up"}
        tomorrow = schema.now() + timedelta(days=1)
        monkeypatch.setattr(monitoring, "now", lambda: tomorrow)
        assert firing(site) == {"peer_up", "oldest_delivery_seconds"}

        reason = "broke off" if fault == "aborts" else "cannot connect"
        for text in (site.api.get("/jobs").text, command(site.node.config_path, "jobs").output):
            assert re.search(f"waiting.*PACS: .*{reason}", text, re.S)
        pacs.answer = lambda dataset: 0
        if fault == "down":
            pacs.start()
        site.api.post(f"/api/jobs/{job.id}/retry")
        wait_until(lambda: not firing(site))


def test_lists_tell_delivered_results_from_those_never_sent(tmp_path):
    with Pacs() as pacs, running_site(tmp_path) as site:
        peer = {"ae_title": "PACS", "host": HOST, "port": pacs.port}
        assert site.api.post("/api/peers", json=peer).ok
        first, _ = arrive(site, tmp_path), arrive(site, tmp_path)
        assert "No peer gets the results" in site.api.get("/").text
        site.api.post(f"/api/jobs/{first.id}/resend", json={"to": "PACS"})
        settled(site.node.store)
        rows = site.api.get("/api/jobs").json()["rows"]
        assert [row["delivery"] for row in rows] == ["not sent", "delivered"]
        pages = [site.api.get(path).text for path in ("/jobs", "/studies")]
        for text in (*pages, command(site.node.config_path, "jobs").output):
            assert re.search(r"not sent.*[> ]delivered", text, re.S)


def test_the_overview_hides_no_refusal_and_counts_a_failed_job_once(tmp_path):
    with Pacs() as pacs, running_site(tmp_path, peers=[pacs.peer()]) as site:
        pacs.answer = lambda dataset: 0xC123
        arrive(site, tmp_path)
        settled(site.node.store)
        failed = site.api.post("/api/uploads", data=b"no picture").json()["job_id"]
        for _ in range(2):
            settled(site.node.store)
            assert site.api.post(f"/api/jobs/{failed}/retry").ok
        settled(site.node.store)
        pacs.stop()
        for _ in range(7):
            arrive(site, tmp_path)
        page = site.api.get("/").text
        assert "PACS: The peer answered C123" in page and "<dt>failed</dt><dd>1</dd>" in page
        assert " 1 failed" in command(site.node.config_path, "status").output


def test_status_says_at_once_that_a_killed_node_is_not_running(tmp_path):
    with NodeProcess.configured(tmp_path, workers={"count": 0}) as node:
        assert command(node.path, "status").exit_code == 0
    result = command(node.path, "status")
    assert result.exit_code == 3 and "No node is running" in result.output
    result = command(node.path, "status", "--json")
    assert (result.exit_code, json.loads(result.output)["nodes"]) == (3, [])


def test_status_finds_a_node_that_cannot_write_its_heartbeat(tmp_path, monkeypatch):
    with running_node(tmp_path, workers={"count": 0}) as node:
        monkeypatch.setattr(nodes, "LEASE", timedelta(0))
        result = command(node.config_path, "status")
    assert result.exit_code == 0 and "cannot write to the database" in result.output


@pytest.mark.parametrize("when", ["while it runs", "while it is stopped"])
def test_the_node_makes_room_on_a_disk_that_another_program_filled(tmp_path, when):
    frames = np.random.default_rng(0).integers(0, 256, (8, 512, 512), np.uint8)

    def has_made_room(site):
        wait_until(lambda: site.node.store.spool.free_bytes())
        housekeeping.retain(site.node.store, site.node.config)
        wait_until(lambda: "The disk was short of room" in site.api.get("/").text)
        wait_until_ready(site)
        assert command(site.node.config_path, "status").exit_code == 0
        return 0 < len(files_in(site.node.store, "runs/")) < 4

    with small_disk(tmp_path / "disk", size_mb=48) as disk:
        settings = {"data_dir": disk / "data", "housekeeping": {"min_free_gb": 0.0055}}
        with running_site(tmp_path, **settings) as site:
            for _ in range(4):
                assert send(site.node.receiver.port, write_xa(tmp_path / "run.dcm", frames)) == 0
            settled(site.node.store)
            if when == "while it runs":
                fill(disk)
                assert has_made_room(site)
                return
        fill(disk)
        with running_site(tmp_path, **settings) as site:
            assert has_made_room(site)
