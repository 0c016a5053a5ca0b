"""Rows for the engine, and for the steps from a file to its result objects."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import cv2
import numpy as np

from benchmarks.baseline import seconds
from benchmarks.speed.common import Bench, Row, against
from benchmarks.speed.timing import write_lossless
from dicom_node.process import process
from dicom_node.reading.source import open_source
from dicom_node.results.files import write_results
from engine.findings import Analysis


def one_frame(bench: Bench) -> Iterator[Row]:
    """Each run's key frame, decoded beforehand, as a run of its own."""
    stills = []
    for path in bench.runs:
        run = open_source(path).run
        stills.append(replace(run, frames=[run.frames[bench.engine.analyse(run).key_index]]))
    counts = [len(bench.engine.analyse(still).lesions) for still in stills]
    baseline_s = bench.baseline_s()
    times = [seconds(partial(bench.engine.analyse, still), 3) for still in stills]
    # The baseline's frame has two lesions, and each lesion costs both sides more.
    like = min(counts, key=lambda count: (abs(count - 2), -count))
    alike = [time_s for time_s, count in zip(times, counts, strict=True) if count == like]
    for what, chosen, note in (
        ("one frame", times, f"mean of {len(times)} key frames, {sum(counts)} lesions in all"),
        (f"one frame with {like} lesions", alike, f"mean of {len(alike)} of those"),
    ):
        figures, ratio = against(mean(chosen), baseline_s), baseline_s / mean(chosen)
        yield Row(f"{what}, speed-up", figures, ratio, "at least", 20, note)


def whole_run(bench: Bench) -> Iterator[Row]:
    baseline_s = bench.baseline_s()
    times = [seconds(partial(finish, bench, path), 1) for path in bench.runs]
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
