"""Timing a run's way through a running node."""

import statistics
import time
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from dicom_node.reading.source import open_source
from dicom_node.results.xa import write_xa
from engine.simulator import simulate_run
from harness.node import NodeProcess, all_jobs
from harness.pacs import Pacs, half_sent, wait_until
from harness.xa import as_bytes

FRAMES = 60
REPEATS = 7


def sixty_frames(path: Path | None) -> np.ndarray:
    frames = open_source(path).run.frames if path else simulate_run(1, frames=FRAMES).run.frames
    return as_bytes(frames[index * len(frames) // FRAMES] for index in range(FRAMES))


def write_lossless(path: Path, frames: np.ndarray) -> Dataset:
    run = write_xa(path, frames)
    run.PixelData = encapsulate([imagecodecs.jpeg8_encode(x, lossless=True) for x in frames])
    run["PixelData"].is_undefined_length = True
    run.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    run.save_as(path, enforce_file_format=True)
    return run


def round_trip_ms(node: NodeProcess, pacs: Pacs, frames: np.ndarray, folder: Path) -> list[float]:
    """Medians: from a run's last bytes to its stored picture, and the worker's part of that."""
    stored_at = []

    def answer(result: Dataset) -> int:
        stored_at.append(time.perf_counter())
        return 0

    pacs.answer = answer
    run = write_lossless(folder / "run.dcm", frames)
    samples = []
    with node.store() as store:
        for _ in range(REPEATS):
            run.SOPInstanceUID = uid.generate_uid(None)
            run.save_as(folder / "run.dcm", enforce_file_format=True)
            with half_sent(node.port, folder / "run.dcm", all_but_the_end=True) as finish:
                time.sleep(0.3)
                started = time.perf_counter()
                finish()
            # Watching the store sooner would take a core from the worker.
            time.sleep(1.5)
            wait_until(lambda: stored_at)
            job = all_jobs(store)[-1]
            working_s = (job.finished_at - job.started_at).total_seconds()
            samples.append((1000 * (stored_at.pop() - started), 1000 * working_s))
    return [statistics.median(column) for column in zip(*samples, strict=True)]
