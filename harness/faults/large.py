"""One very large run, sent by DCMTK to a receiver whose memory is capped."""

import os
import struct
from pathlib import Path

import psutil
import xxhash
from pynetdicom.dsutils import split_dataset

from harness.faults import Report
from harness.node import CALLER, NodeProcess, memory_bytes, settled
from harness.pacs import storescu, tiny_run

SIDE_PX = 1024
MAX_GROWTH_MB = 100
WORKER_LIMIT_MB = 400


def write_large_run(path: Path, frames: int) -> None:
    header = tiny_run(path, Rows=SIDE_PX, Columns=SIDE_PX, NumberOfFrames=frames)
    del header.PixelData
    header.save_as(path, enforce_file_format=True)
    with path.open("ab") as file:
        file.write(b"\xe0\x7f\x10\x00OB\0\0" + struct.pack("<I", frames * SIDE_PX**2))
        for _ in range(frames):
            file.write(os.urandom(SIDE_PX**2))


def run(folder: Path, megabytes: int) -> Report:
    source = folder / "large.dcm"
    write_large_run(source, -(-megabytes * 10**6 // SIDE_PX**2))
    limits = {"max_memory_mb": WORKER_LIMIT_MB}
    with (
        NodeProcess.configured(folder, peers=[CALLER], workers=limits) as node,
        node.store() as store,
    ):
        node.wait_for_worker(store)
        receiver = node.process
        cap = memory_bytes(receiver, "VmData") + MAX_GROWTH_MB * 10**6
        receiver.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        before = memory_bytes(receiver, "VmRSS")
        storescu(node.port, source)
        (job,) = settled(store, 600)
        growth_mb = (memory_bytes(receiver, "VmHWM") - before) / 1e6
        is_equal = _digest(source) == _digest(store.spool.path(job.file))
    report = Report({"MB sent": round(source.stat().st_size / 1e6)})
    report.require(
        "MB by which the receiver's peak grew", round(growth_mb), growth_mb < MAX_GROWTH_MB
    )
    report.require("stored bytes equal sent bytes", is_equal, is_equal)
    name = f"every frame decoded, by a worker held to {WORKER_LIMIT_MB} MB"
    report.require(name, job.state, job.state == "analysed")
    return report


def _digest(path: Path) -> bytes:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        file.seek(split_dataset(path)[1])
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.digest()
