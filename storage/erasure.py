"""Erasing a patient or a run: its rows, its files, the database's old bytes, and the backups.

Each erased object leaves a mark, its number and time of arrival. That says nothing of the patient,
and finds the object in any copy of the database, whatever its patient was called there.
"""

import sqlite3
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from storage import audit, backup, patients, retention, schema, search_text
from storage.errors import StorageError
from storage.queue import study_runs, superseded
from storage.queue.states import BUSY_JOBS
from storage.schema import Row, erasures, instances, jobs, studies
from storage.spool import remove, sync
from storage.store import DATABASE_FILE, WAIT_S, Store
from storage.turns import Turns

MARKS_FILE = "erased"
"""In the folder of daily backups, where it outlives the data folder."""
_MARK = sa.literal_column("instances.id || '@' || CAST(received_at * 1000 AS BIGINT)", sa.Text)
_FOLDERS_OF_STUDY = """SELECT folder FROM instances erased
JOIN instances USING (study_uid, patient_id)
JOIN jobs ON instance_id = instances.id WHERE erased.id = ? AND folder IS NOT NULL"""
_UNSIGN_STUDY = """UPDATE jobs SET signature_id = NULL WHERE instance_id IN (SELECT instances.id
FROM instances erased JOIN instances USING (study_key) WHERE erased.id = ?)"""


@dataclass(frozen=True)
class Erased:
    objects: int
    backups_cleaned: list[Path]
    backups_failed: list[Path]


def find_patient(store: Store, patient_id: str, issuer: str | None = None) -> Row | None:
    """Without an `issuer`, the ID must be that of one patient."""
    if not patient_id:
        raise StorageError("Give the patient ID.")
    found = [x for x in patients.with_id(store, patient_id) if issuer in (None, x.issuer)]
    if len(found) > 1:
        choices = " or ".join(f"--issuer {patient.issuer!r}" for patient in found)
        raise StorageError(f"{len(found)} issuers have given that ID. Choose with {choices}.")
    return found[0] if found else None


def erase_patient(
    store: Store,
    patient_id: str,
    actor: str,
    issuer: str | None = None,
    backup_dir: Path | None = None,
    whose: Callable[[Path], tuple[str, str] | None] = lambda _: None,
) -> Erased:
    """`whose` reads the patient ID and issuer from a file that no row names."""
    patient = find_patient(store, patient_id, issuer)
    issuer = patient.issuer if patient else issuer
    theirs = sa.select(studies.c.id).filter_by(patient_key=patient.id if patient else 0)
    _require_compared(store, theirs)
    for name in retention.unrecorded(store):
        path = store.spool.path(name)
        owners = filter(None, map(whose, [path, *path.glob("*")]))
        if any(found == patient_id and issuer in (None, by) for found, by in owners):
            remove(path)
    count = _erase(store, instances.c.study_key.in_(theirs), actor)
    if not count:
        # A correction may have moved their last run to another patient.
        store.forget_old_names()
    return Erased(count, *finish(store, backup_dir))


def erase_run(store: Store, job_id: int, actor: str, backup_dir: Path | None = None) -> Erased:
    """Erases one job's object with all its jobs, such as an upload that names no patient."""
    of_job = sa.select(jobs.c.instance_id).filter_by(id=job_id)
    count = _erase(store, instances.c.id.in_(of_job), actor)
    return Erased(count, *finish(store, backup_dir))


def erase_again(store: Store, backup_dir: Path | None) -> None:
    """Erases what the restore of a backup that was out of reach has brought back."""
    if marks := _listed(backup_dir) - _marks(store):
        numbers = [int(mark.partition("@")[0]) for mark in marks]
        query = sa.select(instances.c.id, _MARK.label("mark"))
        found = store.rows(query.where(instances.c.id.in_(numbers)))
        if again := [run.id for run in found if run.mark in marks]:
            _erase(store, instances.c.id.in_(again), "restore")
            finish(store, backup_dir)


def finish(store: Store, backup_dir: Path | None) -> tuple[list[Path], list[Path]]:
    """What follows the deleting of rows, and is safe to do again after a crash.

    Returns the backups that something was erased from, and those that could not be cleaned.
    """
    cleaned: list[Path] = []
    failed: list[Path] = []
    if last := store.rows(sa.select(sa.func.max(erasures.c.id)).filter_by(is_scrubbed=False))[0][0]:
        store.scrub()
        with store.transaction() as db:
            db.execute(erasures.update().where(erasures.c.id <= last), {"is_scrubbed": True})
    if not store.is_sqlite:
        return cleaned, failed
    marks = _marks(store)
    if backup_dir:
        try:
            _list(backup_dir, marks)
        except OSError:
            failed.append(backup_dir)
    for folder in backup.known(store, backup_dir) if marks else ():
        try:
            if _clean_backup(folder, marks):
                cleaned.append(folder)
        except (OSError, sqlite3.Error, sa.exc.OperationalError):
            failed.append(folder)
    return cleaned, failed


def _require_compared(store: Store, study_keys: sa.Select[Any]) -> None:
    """A copy that awaits a worker may turn out to be the correction of another patient's run."""
    twin = instances.alias()
    if waiting := store.row(
        sa.select(jobs.c.id)
        .join(instances)
        .join(twin, twin.c.sop_instance_uid == instances.c.sop_instance_uid)
        .where(instances.c.study_key.in_(study_keys), twin.c.study_key.not_in(study_keys))
        .where(instances.c.is_in_doubt, jobs.c.state.in_(BUSY_JOBS))
    ):
        raise StorageError(
            f"Nothing was erased: job {waiting.id} may correct a run that is under another ID. "
            "Erase the patient once a worker has taken that job."
        )


def _erase(store: Store, chosen: sa.ColumnElement[bool], actor: str) -> int:
    with store.transaction() as db:
        chosen |= instances.c.id.in_(_superseded_by(db, chosen))
        query = sa.select(jobs.c.id, jobs.c.folder, instances.c.file, instances.c.study_key)
        found = db.execute(query.join(instances).where(chosen).with_for_update()).all()
        marks = sa.select(_MARK, sa.false()).select_from(instances).where(chosen)
        db.execute(erasures.insert().from_select(["mark", "is_scrubbed"], marks))
        withdrawn = {key: study_runs.withdraw(db, key) for key in {job.study_key for job in found}}
        count = db.execute(instances.delete().where(chosen)).rowcount
        for study_key, (waiting, _, _) in withdrawn.items():
            study_runs.reopen(db, study_key, waiting)
        patients.drop_empty(db, list(withdrawn))
        for job in found:
            audit.record(db, actor, "erase", job.id)
    _remove(store.spool.root, (name for job in found for name in (job.folder, job.file)))
    _remove(store.spool.root, (name for *_, files in withdrawn.values() for name in files))
    store.spool.discard_jobs({job.id for job in found})
    return count


def _superseded_by(db: sa.Connection, chosen: sa.ColumnElement[bool]) -> list[int]:
    """These are the same runs under an earlier identity, and would count again once alone."""
    copies = db.execute(sa.select(instances.c.id, instances.c.sop_instance_uid).where(chosen)).all()
    of_uids = instances.c.sop_instance_uid.in_([copy.sop_instance_uid for copy in copies])
    by_these = superseded.is_superseded_by([copy.id for copy in copies])
    return list(db.scalars(sa.select(instances.c.id).where(of_uids, by_these)))


def _clean_backup(folder: Path, marks: Collection[str]) -> bool:
    """In plain SQL, so that an earlier release's backup is not migrated, and still serves it."""
    with (
        Turns(folder).take(WAIT_S),
        closing(sqlite3.connect(folder / DATABASE_FILE, isolation_level=None)) as db,
    ):
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA temp_store = MEMORY")
        query = f"SELECT {_MARK}, instance_id, file, folder FROM instances JOIN jobs ON instance_id"
        found = [row for row in db.execute(f"{query} = instances.id") if row[0] in marks]
        if not found:
            return False
        _remove(folder, (name for row in found for name in row[2:]))
        for row in found:
            for (kept,) in db.execute(_FOLDERS_OF_STUDY, row[1:2]).fetchall():
                _remove(folder, map(str, (folder / kept).absolute().glob(study_runs.FILES)))
        db.execute("BEGIN IMMEDIATE")
        if _has_table(db, schema.signatures.name):
            db.executemany(_UNSIGN_STUDY, [row[1:2] for row in found])
        db.executemany("DELETE FROM instances WHERE id = ?", [row[1:2] for row in found])
        if _has_table(db, studies.name):
            for table, user in (
                (studies, instances.c.study_key),
                (schema.patients, studies.c.patient_key),
            ):
                db.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT {user} FROM {user.table})")
        if _has_table(db, search_text.INDEX):
            db.execute(search_text.REBUILD)
        db.execute("COMMIT")
        db.execute("VACUUM")
    return True


def _has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


def _remove(root: Path, names: Iterable[str | None]) -> None:
    for name in filter(None, names):
        remove(root / name)


def _marks(store: Store) -> set[str]:
    return {row.mark for row in store.rows(sa.select(erasures.c.mark))}


def _listed(backup_dir: Path | None) -> set[str]:
    with suppress(FileNotFoundError):
        return set((backup_dir / MARKS_FILE).read_text().split()) if backup_dir else set()
    return set()


def _list(backup_dir: Path, marks: set[str]) -> None:
    if new := marks - _listed(backup_dir):
        backup_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (backup_dir / MARKS_FILE).open("a") as file:
            file.writelines(f"{mark}\n" for mark in sorted(new))
        sync(backup_dir / MARKS_FILE)
