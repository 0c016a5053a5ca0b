"""Rows for the engine, and for the steps from a file to its result objects."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import mean

import cv2
import numpy as np

from benchmarks.baseline import seconds
from benchmarks.node import write_lossless
from benchmarks.speed.common import Bench, Row, against
from dicom_node.process import process, write_results
from dicom_node.reading.source import open_source
from engine.findings import Analysis
from engine.key_frame import choose_key_frame
from engine.pipeline import Engine

engine = cache(Engine)


def one_frame(bench: Bench) -> Iterator[Row]:
    """Each run's key frame, decoded beforehand, as a run of its own."""
    stills = []
    for path in bench.runs:
        run = open_source(path).run
        stills.append(replace(run, frames=[run.frames[choose_key_frame(run, 1).index]]))
    counts = [len(engine().analyse(still).lesions) for still in stills]
    baseline_s = bench.baseline_s()
    times = [seconds(partial(engine().analyse, still), 3) for still in stills]
    by_count = ", ".join(
        f"{counts.count(count)} with {count} lesions "
        f"{1000 * mean(s for s, n in zip(times, counts, strict=True) if n == count):.0f} ms"
        for count in sorted(set(counts))
    )
    yield Row(
        "one frame, speed-up",
        against(mean(times), baseline_s),
        baseline_s / mean(times),
        "at least",
        20,
        f"mean of {len(times)} key frames: {by_count}",
    )


def whole_run(bench: Bench) -> Iterator[Row]:
    baseline_s = bench.baseline_s()
    times = [seconds(partial(finish, path, bench.folder), 1) for path in bench.runs]
    yield Row(
        "whole run, speed-up",
        against(mean(times), baseline_s),
        baseline_s / mean(times),
        "at least",
        3,
        f"mean of {len(times)} runs; the slowest took {1000 * max(times):.0f} ms",
    )


def scaling(bench: Bench) -> Iterator[Row]:
    """Half of the frames of the node's rows; those ten times over; those at twice the side."""

    def time_of(frames: np.ndarray) -> tuple[float, int]:
        path = bench.folder / "scaled.dcm"
        write_lossless(path, frames)
        work = partial(finish, path, bench.folder)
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


def finish(path: Path, folder: Path) -> Analysis:
    """What `analyze` and the node's worker do with a file."""
    outcome = process(path, engine())
    if outcome.analysis.status == "failed":
        raise SystemExit(f"{path.name} failed: {outcome.analysis.reason}")
    write_results(outcome, folder / "results")
    return outcome.analysis
