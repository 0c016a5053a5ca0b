"""Rows for the engine, and for the steps from a file to its result objects."""

import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import cv2
import numpy as np

from benchmarks.baseline import seconds
from benchmarks.speed.common import Bench, Row, against, timed
from benchmarks.speed.timing import write_lossless
from dicom_node.process import process
from dicom_node.reading.source import open_source
from dicom_node.results.files import write_results
from engine.cores import usable_cores
from engine.findings import Analysis
from harness.node import ANGIONODE


def one_frame(bench: Bench) -> Iterator[Row]:
    """Each run's middle frame, decoded beforehand, as a run of its own."""
    runs = (open_source(path).run for path in bench.diseased)
    stills = [replace(run, frames=[run.frames[len(run.frames) // 2]]) for run in runs]
    counts = [len(bench.engine.analyse(still).lesions) for still in stills]
    baseline_s = bench.baseline_s()
    times = [seconds(partial(bench.engine.analyse, still), 3) for still in stills]
    # The baseline's frame has two lesions, and each lesion costs both sides more.
    alike = [time_s for time_s, count in zip(times, counts, strict=True) if count == 2]
    for what, chosen, target, note in (
        ("one frame", times, 25, f"mean of {len(times)} frames, {sum(counts)} lesions in all"),
        ("one frame with two lesions", alike, 20, f"mean of {len(alike)} of those"),
    ):
        figures, ratio = against(mean(chosen), baseline_s), baseline_s / mean(chosen)
        yield Row(f"{what}, speed-up", figures, ratio, "at least", target, note)


def whole_run(bench: Bench) -> Iterator[Row]:
    finish(bench, bench.diseased_run)
    for what, paths, target in (
        ("a run with lesions", bench.diseased, 2),
        ("a run of cine", bench.mostly_clear, 3),
    ):
        baseline_s = bench.baseline_s()
        times = [timed(partial(finish, bench, path)) for path in paths]
        note = f"mean of {len(times)} runs; the slowest took {1000 * max(times):.0f} ms"
        figures, ratio = against(mean(times), baseline_s), baseline_s / mean(times)
        yield Row(f"{what}, speed-up", figures, ratio, "at least", target, note)


def on_a_gpu(bench: Bench) -> Iterator[Row]:
    """Through `analyze`, with a worker for each core. Its start-up is taken off."""
    if bench.engine.device != "cuda":
        return

    def analyze_s(copies: int) -> float:
        folder = bench.folder / f"gpu{copies}"
        for number in range(copies):
            shutil.copytree(bench.diseased[0].parent, folder / "in" / str(number))
        command = [*ANGIONODE, "analyze", folder / "in", "--out", folder / "out"]
        return timed(partial(subprocess.run, command, check=True, capture_output=True))

    rate = 10 * len(bench.diseased) / (analyze_s(11) - analyze_s(1))
    note = f"with {usable_cores()} cores"
    yield Row("runs a second on a GPU", f"{rate:.1f} / 20", rate / 20, "at least", 1, note)


def scaling(bench: Bench) -> Iterator[Row]:
    """Half of the frames of the node's rows; those ten times over; those at twice the side."""

    def time_of(frames: np.ndarray) -> tuple[float, int]:
        path = bench.folder / "scaled.dcm"
        write_lossless(path, frames)
        work = partial(finish, bench, path)
        return seconds(work, 3), len(work().lesions)

    frames = bench.frames[::2]
    small_s, lesions = time_of(frames)
    larger = np.stack([cv2.resize(frame, None, fx=2, fy=2) for frame in frames])
    for what, scaled, target in (
        ("ten times the frames", np.tile(frames, (10, 1, 1)), 10),
        ("four times the pixels", larger, 4),
    ):
        large_s, found = time_of(scaled)
        note = f"{scaled.shape} with {found} lesions against {frames.shape} with {lesions}"
        yield Row(
            f"{what}, time", against(large_s, small_s), large_s / small_s, "at most", target, note
        )


def finish(bench: Bench, path: Path) -> Analysis:
    """What `analyze` and the node's worker do with a file."""
    outcome = process(path, bench.engine)
    if outcome.analysis.status == "failed":
        raise SystemExit(f"{path.name} failed: {outcome.analysis.reason}")
    write_results(outcome, bench.folder / "results")
    return outcome.analysis
