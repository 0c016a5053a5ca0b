"""The console's pages over a history of 100,000 jobs, and its cine on a run of 1,000 frames.

python -m benchmarks.console
"""

import statistics
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import sixty_frames, write_lossless
from harness.console import Client, running_site
from harness.faults.history import fill
from storage.store import Store

JOBS = 100_000
FRAMES = 1000
REPEATS = 9
PAGES = (
    *("/", "/studies", "/jobs", "/jobs?state=failed", "/jobs?page=2000", "/jobs/50000", "/audit"),
    *("/studies?q=nobody", "/jobs?q=nobody", "/audit?q=nobody", "/metrics"),
)


def report(name: str, api: Client, paths: Iterable[str]) -> None:
    """Medians. The CPU time is that of the node and the client together."""
    timings = []
    for path in paths:
        wall, cpu = time.perf_counter(), time.process_time()
        reply = api.get(path)
        timings.append((time.perf_counter() - wall, time.process_time() - cpu))
        reply.raise_for_status()
    wall_s, cpu_s = map(statistics.median, zip(*timings, strict=True))
    print(f"{name:32} {1000 * wall_s:6.0f} ms {1000 * cpu_s:6.0f} ms of CPU")


def history(folder: Path) -> None:
    with closing(Store(folder / "data")) as store:
        fill(store, JOBS)
    with running_site(folder, workers={"count": 0}) as site:
        report("first visit", site.api, ["/"])
        for path in PAGES:
            report(path, site.api, [path] * REPEATS)


def cine(folder: Path) -> None:
    with running_site(folder) as site:
        frames = sixty_frames(None)
        write_lossless(folder / "long.dcm", frames[np.arange(FRAMES) % len(frames)])
        job_id = site.api.upload(folder / "long.dcm")["job"]["id"]
        report("opening the run", site.api, [f"/jobs/{job_id}"])
        numbers = np.random.default_rng(0).permutation(FRAMES)[:200] + 1
        report("any frame of it", site.api, [f"/api/jobs/{job_id}/frames/{n}" for n in numbers])


if __name__ == "__main__":
    for part in (history, cine):
        with tempfile.TemporaryDirectory() as name:
            part(Path(name))
