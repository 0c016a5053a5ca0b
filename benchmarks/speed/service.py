"""Rows for a real `angionode serve` with default settings."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.speed.common import Bench, Row, against
from benchmarks.speed.timing import round_trip_ms, write_lossless
from harness.node import ANGIONODE, NodeProcess, all_jobs, settled
from harness.pacs import Pacs, send


@contextmanager
def idle_node(bench: Bench, name: str, **settings: dict) -> Iterator[tuple[NodeProcess, Pacs]]:
    with Pacs(keeps_pixels=False) as pacs:
        settings |= {"peers": [pacs.peer(deliver="study")], "console": {"enabled": True, "port": 0}}
        with NodeProcess.configured(bench.folder / name, ANGIONODE, **settings) as node:
            with node.store() as store:
                node.wait_for_worker(store)
            yield node, pacs


def round_trip(bench: Bench) -> Iterator[Row]:
    with idle_node(bench, "trip", study={"quiet_s": 120}) as (node, pacs), node.store() as store:
        baseline_s = bench.baseline_s()
        whole_ms, working_ms = round_trip_ms(node, pacs, bench.frames, node.path.parent)
        lesions = all_jobs(store)[-1].lesion_count
    yield Row(
        "last byte to picture stored, time",
        against(whole_ms / 1000, baseline_s),
        whole_ms / 1000 / baseline_s,
        "at most",
        1,
        f"60 frames of lossless JPEG, {lesions} lesions; {working_ms:.0f} ms in the worker",
    )


def memory(bench: Bench) -> Iterator[Row]:
    """PSS counts a page that processes share once among them; RSS counts it in each."""
    long_run = bench.folder / "long.dcm"
    write_lossless(long_run, bench.frames)
    with idle_node(bench, "memory", study={"quiet_s": 5}) as (node, _), node.store() as store:

        def work() -> int:
            statuses = {send(node.port, path) for path in (*bench.diseased, long_run)}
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
        f"{pss_mb:.0f} / 800 MB",
        pss_mb / 800,
        "under",
        1,
        f"peak of {len(processes)} processes over {analysed.result()} runs; RSS {rss_mb:.0f} MB",
    )
