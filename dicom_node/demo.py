"""One full round trip on loopback: a stand-in PACS, a real node, and what came back."""

import json
import math
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dicom_node.config.loading import PREFIX
from dicom_node.network import stand_in
from dicom_node.results.xa import write_xa
from dicom_node.service.node import Node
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
    summary: dict[str, Any] | None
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
    summary = json.loads((folder / "result.json").read_text())
    picture = None
    if (folder / "picture.png").exists():
        picture = node.config_path.with_name(f"picture-{job_id}.png")
        shutil.copyfile(folder / "picture.png", picture)
    return Trip(job, seconds, returned, summary, picture)


def beside_truth(summary: dict[str, Any], truth: TrueLesion) -> list[tuple[str, str, str]]:
    """Each figure's name, measured value and true value. Empty if the stenosis was missed."""
    measured = [lesion for lesion in summary["lesions"] if lesion["mld_point"]]
    found = min(measured, key=lambda x: math.dist(x["mld_point"], truth.mld_point), default=None)
    if found is None or math.dist(found["mld_point"], truth.mld_point) > truth.length_px:
        return []
    mm = summary["mm_per_pixel"][1]
    return [
        ("Diameter stenosis", f"{found['ds_percent']:.0f} %", f"{truth.ds_percent:.0f} %"),
        *(
            (name, f"{found[f'{key}_mm']:.2f} mm", f"{getattr(truth, f'{key}_px') * mm:.2f} mm")
            for name, key in (
                ("Minimum lumen diameter", "mld"),
                ("Reference diameter", "reference"),
                ("Lesion length", "length"),
            )
        ),
    ]
