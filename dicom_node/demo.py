"""One full round trip on loopback: a stand-in PACS, a real node, and what came back."""

import json
import math
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import dcmread, uid

from dicom_node import records
from dicom_node.config.loading import PREFIX
from dicom_node.network import stand_in
from dicom_node.results.xa import write_xa
from dicom_node.service.node import Node
from engine.findings import Analysis
from engine.findings.wording import length_text
from engine.simulator.arteries import TrueLesion
from engine.simulator.study import simulate_study
from storage.queue.states import BUSY_JOBS
from storage.records import history
from storage.schema import Row
from storage.status import status

SEED = 1
LESIONS = {"7": 70.0}
VIEWS = (("left", -10, 35), ("left", 35, 25), ("right", 35, 0))
ABOUT = (
    "A simulated study: two views of the left coronary artery, with a stenosis in the mid LAD,\n"
    "and one of a healthy RCA."
)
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

[study]
quiet_s = 1

[[peers]]
ae_title = "{ae_title}"
host = "{host}"
port = {port}
send_results = true
"""


@dataclass(frozen=True)
class Trip:
    job: Row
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


def simulate(folder: Path) -> dict[Path, list[TrueLesion | None]]:
    """Writes the runs of a study with one stenosis, each with the truth about it in each frame."""
    written, study_uid = {}, uid.generate_uid(None)
    started = datetime.now()
    for number, view in enumerate(simulate_study(SEED, LESIONS, VIEWS), 1):
        run, path = view.simulated.run, folder / f"simulated{f'-{number}' * (number > 1)}.dcm"
        assert run.calibration and run.frame_ms
        write_xa(
            path,
            np.rint(255 * np.stack(list(run.frames))).astype(np.uint8),
            frame_ms=run.frame_ms,
            spacing_mm=(run.calibration.row_mm, run.calibration.column_mm),
            r_waves=run.r_waves,
            StudyInstanceUID=study_uid,
            StudyTime=started.strftime("%H%M%S"),
            SeriesNumber=number,
            PositionerPrimaryAngle=view.angles[0],
            PositionerSecondaryAngle=view.angles[1],
        )
        written[path] = [next(iter(frame.lesions), None) for frame in view.simulated.truth]
    return written


def round_trips(node: Node, pacs: stand_in.StandInPacs, paths: Sequence[Path]) -> list[Trip | str]:
    """Sends all the files, and gives what came of each, or why the node did not take it."""
    assert node.receiver
    sent: list[int | str] = []
    for path in paths:
        problem = pacs.send(path, node.config.listen.ae_title, node.receiver.port)
        sent.append(problem or history.search_audit(node.store, "received").rows[0].job_id)
    deadline = time.monotonic() + TIMEOUT_S
    while _is_busy(node):
        if time.monotonic() > deadline:
            return [f"no result within {TIMEOUT_S} s"] * len(paths)
        time.sleep(0.05)
    return [x if isinstance(x, str) else _trip(node, x) for x in sent]


def reports(pacs: stand_in.StandInPacs, folder: Path) -> tuple[list[str], list[Path]]:
    """The descriptions of the series that the PACS has received, and each PDF as a file."""
    series: dict[str, str] = {}
    written: list[Path] = []
    for path in pacs.stored.values():
        received = dcmread(path, stop_before_pixels=True)
        series[received.SeriesInstanceUID] = received.SeriesDescription
        if pdf := received.get("EncapsulatedDocument"):
            written.append(folder / f"report{f'-{len(written) + 1}' * bool(written)}.pdf")
            written[-1].write_bytes(pdf)
    return list(series.values()), written


def _is_busy(node: Node) -> bool:
    found = status(node.store)
    return any(found.jobs[x] for x in BUSY_JOBS) or any(x.pending for x in found.peers.values())


def _trip(node: Node, job_id: int) -> Trip:
    job = history.get_job(node.store, job_id)
    if job.folder is None:
        return Trip(job, None, None)
    folder = node.store.spool.path(job.folder)
    picture = None
    if (folder / "picture.png").exists():
        picture = node.config_path.with_name(f"picture-{job_id}.png")
        shutil.copyfile(folder / "picture.png", picture)
    return Trip(job, records.read(node.store, job_id), picture)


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
