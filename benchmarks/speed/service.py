"""Rows for a real `angionode serve` with default settings, and for the other commands."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from benchmarks.speed.common import Bench, Row, against, timed
from benchmarks.speed.timing import command_ms, receiving_mb_s, round_trip_ms, write_lossless
from dicom_node.config import load_config
from dicom_node.service.operations import open_store
from harness.node import ANGIONODE, NodeProcess, all_jobs, settled, write_config
from harness.pacs import Pacs, send


@contextmanager
def idle_node(bench: Bench, name: str) -> Iterator[tuple[NodeProcess, Pacs]]:
    with Pacs(keeps_pixels=False) as pacs:
        settings = {"peers": [pacs.peer()], "console": {"enabled": True, "port": 0}}
        with NodeProcess.configured(bench.folder / name, ANGIONODE, **settings) as node:
            with node.store() as store:
                node.wait_for_worker(store)
            yield node, pacs


def round_trip(bench: Bench) -> Iterator[Row]:
    with idle_node(bench, "trip") as (node, pacs), node.store() as store:
        baseline_s = bench.baseline_s()
        whole_ms, working_ms = round_trip_ms(node, pacs, bench.frames, node.path.parent)
        lesions = all_jobs(store)[-1].lesion_count
    yield Row(
        "last byte to report stored, time",
        against(whole_ms / 1000, baseline_s),
        whole_ms / 1000 / baseline_s,
        "at most",
        0.5,
        f"60 frames of lossless JPEG, {lesions} lesions; {working_ms:.0f} ms in the worker",
    )


def receiving(bench: Bench) -> Iterator[Row]:
    with idle_node(bench, "receiving") as (node, _):
        ours, default, dcmtk = receiving_mb_s(node, bench.frames, node.path.parent).values()
    yield Row(
        "receiving, speed-up over pynetdicom",
        f"{ours:.0f} / {default:.0f} MB/s",
        ours / default,
        "at least",
        2,
        f"DCMTK storescp, which neither syncs nor analyses: {dcmtk:.0f} MB/s",
    )


def memory(bench: Bench) -> Iterator[Row]:
    """PSS counts a page that processes share once among them; RSS counts it in each."""
    long_run = bench.folder / "long.dcm"
    write_lossless(long_run, bench.frames)
    with idle_node(bench, "memory") as (node, _), node.store() as store:

        def work() -> int:
            statuses = {send(node.port, path) for path in (*bench.runs, long_run)}
            assert statuses == {0}, statuses
            return sum(job.state == "analysed" for job in settled(store, 600))

        samples = []
        with ThreadPoolExecutor(1) as thread:
            analysed = thread.submit(work)
            while not analysed.done():
                processes = (node.process, *node.process.children(recursive=True))
                sizes = [process.memory_full_info() for process in processes]
                samples.append((sum(size.pss for size in sizes), sum(size.rss for size in sizes)))
                time.sleep(0.02)
    pss_mb, rss_mb = (max(column) / 1e6 for column in zip(*samples, strict=True))
    yield Row(
        "memory at work, PSS",
        f"{pss_mb:.0f} / 1000 MB",
        pss_mb / 1000,
        "under",
        1,
        f"peak of {len(processes)} processes over {analysed.result()} runs; RSS {rss_mb:.0f} MB",
    )


def commands(bench: Bench) -> Iterator[Row]:
    path = write_config(bench.folder / "commands")
    open_store(load_config(path)).close()
    baseline_s = bench.baseline_s()
    help_s = command_ms("--help") / 1000
    yield Row("--help, time", against(help_s, baseline_s), help_s / baseline_s, "under", 0.25)
    times = {name: command_ms(name, "--config", path) for name in ("status", "jobs", "export")}
    slowest_s = max(times.values()) / 1000
    yield Row(
        "administration commands, time",
        against(slowest_s, baseline_s),
        slowest_s / baseline_s,
        "under",
        0.25,
        "the slowest of " + ", ".join(f"{name} {ms:.0f} ms" for name, ms in times.items()),
    )


def cold_start(bench: Bench) -> Iterator[Row]:
    baseline_s = bench.baseline_s()
    # A new folder each time, or `analyze` would resume and do nothing.
    analyses = (
        [*ANGIONODE, "analyze", bench.diseased_run, "--out", bench.folder / f"cold{number}"]
        for number in range(3)
    )
    cold_s = statistics.median(
        timed(partial(subprocess.run, command, check=True, capture_output=True))
        for command in analyses
    )
    yield Row(
        "analyze from cold, time", against(cold_s, baseline_s), cold_s / baseline_s, "under", 2
    )
