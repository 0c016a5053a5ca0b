"""What users stored with release 0.1.0 opens whole. `make.py` says how the archive was made."""

import json
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa
from pydicom.uid import ExplicitVRLittleEndian

from dicom_node import records
from dicom_node.config import Config, load_config
from dicom_node.service.operations import open_store
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.simulator import simulate_run
from harness.console import running_site
from harness.node import settled
from harness.pacs import Pacs, body_of, send, wait_until
from harness.programs import missing, program
from harness.xa import edited
from storage import erasure, patients
from storage.queue.jobs import recover
from storage.records import history, worklist
from storage.store import DATABASE_FILE, Store

COMMIT = "fc078f1"
HERE = Path(__file__).parent
STATES = {"held": "held", "running": "running", "queued": "queued"}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(HERE / "0.1.0.tar.xz") as archive:
        archive.extractall(folder)
    return folder


@dataclass(frozen=True)
class Released:
    data_dir: Path
    database_url: str | None
    jobs: dict[str, int]
    tables: dict[str, list[dict]]
    """Every row, as the release left it."""

    def site(self, pacs, **peer):
        database = {"database_url": self.database_url} if self.database_url else {}
        settings = {"peers": [pacs.peer(**peer)], "housekeeping": {"keep_days": 36500}}
        return running_site(self.data_dir.parent, **settings, **database)

    def folder(self, name):
        (job,) = (job for job in self.tables["jobs"] if job["id"] == self.jobs[name])
        return self.data_dir / job["folder"]


def read_tables(engine):
    metadata = sa.MetaData()
    metadata.reflect(engine)
    with engine.connect() as db:
        return {
            name: [row._asdict() for row in db.execute(table.select().order_by(*table.primary_key))]
            for name, table in metadata.tables.items()
            if name != "alembic_version"
        }


@pytest.fixture
def released(unpacked, tmp_path, database_url, request):
    folder = tmp_path / "node"
    shutil.copytree(unpacked / ("postgresql" if database_url else "sqlite"), folder)
    url = f"sqlite:///{folder / 'data' / DATABASE_FILE}"
    if database_url:
        request.getfixturevalue("postgres").execute((folder / "dump.sql").read_text())
        url = database_url.replace("postgresql:", "postgresql+psycopg:")
    tables = read_tables(sa.create_engine(url, poolclass=sa.NullPool))
    jobs = json.loads((folder / "jobs.json").read_text())
    return Released(folder / "data", database_url, jobs, tables)


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("r*/**/*") if path.is_file()}


def test_migrating_keeps_every_value_and_every_file(released):
    files = contents(released.data_dir)
    with closing(Store(released.data_dir, released.database_url)) as store:
        migrated = read_tables(store.engine)
    states = {job["id"]: job["state"] for job in migrated["jobs"]}
    assert {name: states[job] for name, job in released.jobs.items()} == (
        dict.fromkeys(released.jobs, "analysed") | STATES
    )
    for name, rows in released.tables.items():
        for before, after in zip(rows, migrated[name], strict=True):
            assert before.items() <= after.items(), name
    assert contents(released.data_dir) == files


def test_its_studies_are_found_and_wait_for_review(released):
    with closing(Store(released.data_dir, released.database_url)) as store:
        (found,) = history.search_jobs(store, "ELIVERED undel").rows
        assert found.id == released.jobs["undelivered"]
        assert found.id in [study.job_id for study in worklist.worklist(store).rows]


def test_waiting_objects_leave_unchanged_and_unfinished_jobs_go_on(released):
    waiting = list(released.folder("undelivered").glob("*.dcm"))
    run = released.data_dir / released.tables["instances"][1]["file"]
    with Pacs(syntaxes=[ExplicitVRLittleEndian]) as pacs, released.site(pacs) as site:
        recover(site.node.store, "a node that was killed")
        states = {job.id: job.state for job in settled(site.node.store)}
        assert send(site.node.receiver.port, run) == 0
        assert len(settled(site.node.store)) == len(released.jobs), "a repeat is still known"
    assert len(waiting) == 5
    for path in waiting:
        _, uid, _, body = body_of(path)
        assert pacs.bodies[uid] == body
    assert states == dict.fromkeys(released.jobs.values(), "analysed") | {
        released.jobs["held"]: "held"
    }
    reports = sorted(report.PatientID for report in pacs.of_modality("SR"))
    assert reports == ["queued", "running", "undelivered"]


def test_its_patients_get_their_issuers_and_its_runs_follow_a_correction(released, tmp_path):
    (run,) = (x for x in released.tables["instances"] if x["patient_id"] == "undelivered")
    path = edited(released.data_dir / run["file"], IssuerOfPatientID="HOSPITAL")
    corrected = edited(Path(shutil.copy(path, tmp_path)), PatientID="corrected")
    with Pacs() as pacs:
        pacs.stop()
        with released.site(pacs) as site:
            store = site.node.store
            assert [x.issuer for x in patients.with_id(store, "undelivered")] == ["HOSPITAL"]
            assert send(site.node.receiver.port, corrected) == 0
            recover(store, "a node that was killed")
            pacs.start()
            assert len(settled(store)) == len(released.jobs)
    assert {x.PatientID for x in pacs.stored.values()} == {"corrected", "queued", "running"}


def test_erasing_reaches_a_backup_of_the_release_and_does_not_migrate_it(unpacked, tmp_path):
    live, copy = tmp_path / "live", tmp_path / "angionode-2026-02-01"
    for folder in (live, copy):
        shutil.copytree(unpacked / "sqlite" / "data", folder)
    with closing(Store(live)) as store:
        erased = erasure.erase_patient(store, "undelivered", "admin", backup_dir=tmp_path)
    assert erased.backups_cleaned == [copy]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"Synthetic^undelivered" in path.read_bytes() for path in files)
    with closing(sqlite3.connect(copy / DATABASE_FILE)) as db:
        assert db.execute("SELECT * FROM alembic_version").fetchall() == [("0002",)]


def test_every_job_can_be_read_in_the_console(released):
    with Pacs() as pacs, released.site(pacs) as site:
        for job_id in released.jobs.values():
            for path in ("jobs", "studies", "api/jobs", "api/studies"):
                assert site.api.get(f"/{path}/{job_id}").status_code == 200
        for name in ("delivered", "measured", "uploaded", "undelivered"):
            written = json.loads((released.folder(name) / "result.json").read_text())
            result = site.api.get(f"/api/jobs/{released.jobs[name]}").json()["result"]
            ((before,), (after,)) = written.pop("lesions"), result["lesions"]
            assert written.items() <= result.items()
            assert before.items() <= after.items()
        (lesion,) = site.api.get(f"/api/studies/{released.jobs['removed']}").json()["lesions"]
        assert (lesion["ds_percent"], lesion["mld_mm"]) == (65, 1.26)


def test_a_possible_occlusion_now_leads_and_every_lesion_has_its_frame(released):
    with Pacs() as pacs, released.site(pacs) as site:
        found = {
            name: [
                (x["kind"], x["frame"], x["site"], bool(x["id"]))
                for x in site.api.get(f"/api/studies/{released.jobs[name]}").json()["lesions"]
            ]
            for name in ("occluded", "removed")
        }
        assert "Possible occlusion" in site.api.get("/jobs").text
    assert found == {
        "occluded": [("possible occlusion", 3, "mid RCA", True), ("stenosis", 3, "mid LAD", True)],
        "removed": [("stenosis", 3, "LAD", False)],
    }


def test_an_object_that_the_release_never_made_is_made_for_a_new_peer(released):
    with Pacs() as pacs, released.site(pacs, objects=["sr_3d"]) as site:
        assert site.node.operations("test").resend(released.jobs["occluded"]) == 1
        wait_until(lambda: "occluded" in [x.PatientID for x in pacs.of_modality("SR")])


@pytest.mark.parametrize("damage", [b"", b"\xff", b'{"format": 1}', None])
def test_a_damaged_result_file_costs_its_job_no_figure(released, damage):
    path = released.folder("delivered") / "result.json"
    path.unlink() if damage is None else path.write_bytes(damage)
    config = {"data_dir": released.data_dir, "database_url": released.database_url}
    with closing(open_store(Config(**config))) as store:
        assert records.read(store, released.jobs["delivered"]) is None
        assert history.job_detail(store, released.jobs["delivered"]).lesions[0].ds_percent == 65
        assert records.read(store, released.jobs["uploaded"]).summary == "1 lesion, DS 65%"


@pytest.mark.parametrize("name", ["sqlite", "postgresql", "config", "config/docker"])
def test_its_configurations_load(unpacked, name):
    assert load_config(unpacked / name / "angionode.toml").listen.ae_title == "ANGIONODE"


def test_its_bundle_loads_and_finds_a_stenosis(tmp_path):
    command = [program("git"), "archive", "-o", tmp_path / "bundle.tar", COMMIT, "engine/model"]
    if subprocess.run(command, cwd=HERE.parents[2], capture_output=True).returncode:
        missing(f"the released bundle is in commit {COMMIT}, which this checkout lacks")
    shutil.unpack_archive(tmp_path / "bundle.tar", tmp_path)
    engine = Engine(EngineOptions(model=tmp_path / "engine" / "model", device="cpu"))
    simulated = simulate_run(1)
    analysis = engine.analyse(simulated.run)
    (truth,) = simulated.truth[analysis.key_index].lesions
    assert analysis.lesions[0].measurement.ds_percent == pytest.approx(truth.ds_percent, abs=10)
