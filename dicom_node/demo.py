"""One full round trip on loopback: a stand-in PACS, a real node, and what came back."""

import json
import math
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dicom_node import records
from dicom_node.config.loading import PREFIX
from dicom_node.network import stand_in
from dicom_node.results.xa import write_xa
from dicom_node.service.node import Node
from engine.findings import Analysis
from engine.findings.wording import length_text
from engine.simulator import simulate_run
from engine.simulator.arteries import TrueLesion
from storage.queue.states import BUSY_JOBS
from storage.records import history
from storage.schema import Row

SEED = 1
TIMEOUT_S = 600

CONFIG = """\
data_dir = "node"

[listen]
port = 0

[console]
enabled = {console}
port = 0

[housekeeping]
min_free_gb = 0.05
echo_minutes = 0

[[peers]]
ae_title = "{ae_title}"
host = "{host}"
port = {port}
send_results = true
"""


@dataclass(frozen=True)
class Trip:
    job: Row
    seconds: float
    returned: list[str]
    """The kinds of object that the PACS now holds."""
    analysis: Analysis | None
    picture: Path | None


def write_config(folder: Path, pacs: stand_in.StandInPacs, console: bool) -> Path:
    # The environment may name a real node's data folder, database or peers.
    for name in list(os.environ):
        if name.startswith(PREFIX) and not name.startswith(f"{PREFIX}ANALYSIS__"):
            del os.environ[name]
    path = folder / "angionode.toml"
    peer = {"ae_title": stand_in.AE_TITLE, "host": stand_in.HOST, "port": pacs.port}
    path.write_text(CONFIG.format(console=json.dumps(console), **peer))
    return path


def simulate(path: Path) -> list[TrueLesion | None]:
    """Writes a run with one stenosis, and returns the truth about it in each frame."""
    simulated = simulate_run(SEED)
    run = simulated.run
    assert run.calibration and run.frame_ms
    write_xa(
        path,
        np.rint(255 * np.stack(list(run.frames))).astype(np.uint8),
        frame_ms=run.frame_ms,
        spacing_mm=(run.calibration.row_mm, run.calibration.column_mm),
        r_waves=run.r_waves,
    )
    return [frame.lesions[0] if frame.lesions else None for frame in simulated.truth]


def round_trip(node: Node, pacs: stand_in.StandInPacs, path: Path) -> Trip | str:
    """What came of the file, or why the node did not take it."""
    assert node.receiver
    started = time.monotonic()
    if problem := pacs.send(path, node.config.listen.ae_title, node.receiver.port):
        return problem
    job_id = history.search_audit(node.store, "received").rows[0].job_id
    while (job := history.get_job(node.store, job_id)).state in BUSY_JOBS or job.delivery_waiting:
        if time.monotonic() > started + TIMEOUT_S:
            return f"no result within {TIMEOUT_S} s"
        time.sleep(0.02)
    seconds = time.monotonic() - started
    results = history.job_detail(node.store, job_id).results
    returned = [result.kind for result in results if result.sop_instance_uid in pacs.stored]
    if job.folder is None:
        return Trip(job, seconds, returned, None, None)
    folder = node.store.spool.path(job.folder)
    picture = None
    if (folder / "picture.png").exists():
        picture = node.config_path.with_name(f"picture-{job_id}.png")
        shutil.copyfile(folder / "picture.png", picture)
    return Trip(job, seconds, returned, records.read(node.store, job_id), picture)


def beside_truth(
    analysis: Analysis, truths: Sequence[TrueLesion | None]
) -> list[tuple[str, str, str]]:
    """Each figure's name, measured value and true value. Empty if the stenosis was missed."""
    pairs = [
        (math.dist(lesion.point, truth.mld_point), lesion.measurement, truth)
        for lesion in analysis.lesions
        if lesion.measurement and (truth := truths[lesion.frame_index])
    ]
    if not pairs:
        return []
    distance_px, found, truth = min(pairs, key=lambda pair: pair[0])
    if distance_px > truth.length_px:
        return []
    return [
        ("Diameter stenosis", f"{found.ds_percent:.0f} %", f"{truth.ds_percent:.0f} %"),
        *(
            (name, length_text(analysis, measured_px), length_text(analysis, true_px))
            for name, measured_px, true_px in (
                ("Minimum lumen diameter", found.mld_px, truth.mld_px),
                ("Reference diameter", found.reference_px, truth.reference_px),
                ("Lesion length", found.length_px, truth.length_px),
            )
        ),
    ]
