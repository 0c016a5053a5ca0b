"""Made `0.1.0.tar.xz`: two data folders that release 0.1.0 wrote, from synthetic runs.

    mkdir /tmp/0.1.0 && git archive fc078f1 | tar -xC /tmp/0.1.0
    PYTHONPATH=/tmp/0.1.0 python tests/storage/released/make.py

Every import here is of that release. The archive stands for what users have on their disks, so
it is never made again to suit a change.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import dicom_node
from tests.support import scripted

HERE = Path(__file__).resolve()
RELEASE = Path(dicom_node.__file__).parents[1]
OCCLUDED_MS = 50.0


class Engine(scripted.ScriptedEngine):
    """A 65% stenosis or, on cue, a 35% one and a possible occlusion."""

    def analyse(self, run, frame_index=None, box=None):
        from tests.support.findings import lesion_at, unmeasured_at

        from engine.measure.refusal import GAP

        analysis = super().analyse(run, frame_index, box)
        if run.frame_ms != OCCLUDED_MS:
            return analysis
        gap = replace(unmeasured_at(32, 50), unmeasured_reason=GAP, artery="RCA", segment="2")
        return replace(analysis, lesions=(lesion_at(32, 18, 35), gap))


def write_run(folder, name, frame_ms=66.7, shade=0, **attributes):
    import numpy as np

    from dicom_node.results.xa import write_xa

    frames = np.full((3, 64, 64), 200 - shade, np.uint8)
    frames[:, 26:38] = 60
    about = {"PatientID": name, "PatientName": f"Synthetic^{name}", "StudyDate": "20260131"}
    path = folder / f"{name}.dcm"
    run = write_xa(path, frames, frame_ms=frame_ms, spacing_mm=(0.3, 0.3), **about | attributes)
    return path, run


def fill(folder, inputs, **settings):
    from dicom_node.operations import open_store
    from tests.support.node import running_node, settled
    from tests.support.pacs import Pacs, send, wait_until

    from dicom_node import intake
    from dicom_node.config import load_config
    from storage import history, jobs, retention

    names = {}

    def newest(store):
        return history.search_jobs(store).rows[0]

    with Pacs() as pacs, running_node(folder, peers=[pacs.peer()], **settings) as node:

        def receive(name, **attributes):
            path, run = write_run(inputs, name, **attributes)
            assert send(node.receiver.port, path) == 0
            names[name] = newest(node.store).id
            return run

        receive("removed")
        settled(node.store)
        assert retention.apply_retention(node.store, timedelta(0)) == 1
        run = receive("delivered")
        receive("occluded", frame_ms=OCCLUDED_MS)
        settled(node.store)
        twin = {key: run.get(key) for key in ("SOPInstanceUID", "StudyInstanceUID", "PatientID")}
        receive("held", shade=9, **twin)
        operations = node.operations("admin")
        names["measured"] = operations.measure(names["delivered"], 1, (12.0, 18.0, 52.0, 46.0))
        with write_run(inputs, "uploaded")[0].open("rb") as file:
            names["uploaded"] = operations.submit(file)
        settled(node.store)
        pacs.stop()
        receive("undelivered")
        wait_until(lambda: newest(node.store).state == "analysed")

    config = load_config(folder / "angionode.toml")
    with closing(open_store(config)) as store:
        for name in ("running", "queued"):
            partial = shutil.copy(write_run(inputs, name)[0], store.spool.partial("test"))
            names[name] = intake.take(store, config, partial, "PACS", "ANGIONODE").job_id
        jobs.claim(store, "a node that was killed")
    (folder / "jobs.json").write_text(json.dumps(names))


def main():
    from tests.support.postgres import running_postgres

    scripted.WORKER = (sys.executable, str(HERE))
    with tempfile.TemporaryDirectory() as work, running_postgres() as server:
        top, inputs = Path(work, "top"), Path(work, "inputs")
        inputs.mkdir()
        fill(top / "sqlite", inputs)
        fill(top / "postgresql", inputs, database_url=server.url)
        dump = ("pg_dump", "--inserts", "--no-owner", "--no-privileges", server.url)
        lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
        # Lines that start with a backslash are for psql alone.
        sql = "".join(line for line in lines if not line.startswith("\\"))
        (top / "postgresql" / "dump.sql").write_text(sql)
        shutil.copytree(RELEASE / "config", top / "config")
        with tarfile.open(HERE.with_name("0.1.0.tar.xz"), "w:xz") as archive:
            archive.add(top, ".")


if __name__ == "__main__":
    if sys.argv[1:]:
        from dicom_node.service import worker

        worker.main(Engine)
    else:
        main()
