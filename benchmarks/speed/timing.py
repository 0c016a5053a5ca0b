"""Timing a running node: a run's round trip, receiving, and commands."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.events import Event

from dicom_node.reading.source import open_source
from dicom_node.results.xa import write_xa
from engine.simulator import simulate_run
from harness.node import ANGIONODE, NodeProcess, settled
from harness.pacs import HOST, Pacs, half_sent, storescp, storescu
from harness.xa import as_bytes
from storage.spool import sync

FRAMES = 60
REPEATS = 7
FILES_A_BATCH = 10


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
    """Medians: from a run's last bytes to its stored report, and the worker's part of that."""
    stored_at = {}

    def answer(result: Dataset) -> int:
        stored_at[result.Modality] = time.perf_counter()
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
            job = settled(store)[-1]
            working_s = (job.finished_at - job.started_at).total_seconds()
            samples.append((1000 * (stored_at.pop("SR") - started), 1000 * working_s))
    return [statistics.median(column) for column in zip(*samples, strict=True)]


@contextmanager
def default_scp(folder: Path) -> Iterator[int]:
    """pynetdicom as it comes, making each object durable before it answers."""

    def on_store(event: Event) -> int:
        path = folder / f"{time.time_ns()}.dcm"
        path.write_bytes(event.encoded_dataset())
        sync(path)
        sync(folder)
        return 0

    folder.mkdir()
    ae = AE()
    ae.supported_contexts = AllStoragePresentationContexts
    server = ae.start_server((HOST, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, on_store)])
    yield server.server_address[1]
    ae.shutdown()


def receiving_mb_s(node: NodeProcess, frames: np.ndarray, folder: Path) -> dict[str, float]:
    """Uncompressed runs from DCMTK. Only the node analyses too, and storescp does not sync."""
    speeds: dict[str, list[float]] = {}
    with ExitStack() as stack:
        store = stack.enter_context(node.store())
        ports = {
            "angionode": node.port,
            "pynetdicom's default": stack.enter_context(default_scp(folder / "default")),
            "DCMTK storescp": stack.enter_context(
                storescp(folder / "dcmtk", "+B", "-pdu", "131072")
            ),
        }
        files = [folder / f"{number}.dcm" for number in range(FILES_A_BATCH)]
        for _ in range(3):
            for path in files:
                write_xa(path, frames)
            for name, port in ports.items():
                os.sync()
                started = time.perf_counter()
                storescu(port, "-R", *files)
                seconds = time.perf_counter() - started
                speeds.setdefault(name, []).append(len(files) * frames.nbytes / 1e6 / seconds)
                settled(store, 300)
    return {name: statistics.median(values) for name, values in speeds.items()}


def command_ms(*arguments: object) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([*ANGIONODE, *map(str, arguments)], check=True, capture_output=True)
        return 1000 * (time.perf_counter() - started)

    return statistics.median(once() for _ in range(REPEATS))
