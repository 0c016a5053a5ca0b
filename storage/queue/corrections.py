"""A run follows its correction: the copy that came last takes its place, analyses and all.

| what differs | results that still wait | results that a peer has |
|---|---|---|
| the encoding, or what results do not show | leave as they are | stay |
| the name, or another attribute that they copy | are made again | stay, lest they double |
| the patient or the study | are made again | are made again, for the new patient |
| the scale, or the like | are withdrawn | are superseded by a new analysis |

A copy that cannot take the run's place leaves it superseded; see `storage.queue.superseded`.
"""

import shutil
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from storage import audit, patients, search_text
from storage.queue import jobs, outbox, study_runs, superseded
from storage.queue.moves import move_delivery, move_job
from storage.queue.states import BUSY_JOBS, STUDY
from storage.schema import UNMADE, Row, analyses, deliveries, instances, now, results
from storage.schema import jobs as job_table
from storage.store import Store

WITHDRAWN = "Withdrawn, because the run was corrected."


def follow(
    store: Store, db: sa.Connection, run: Row, copy: Mapping[str, Any], source: str
) -> list[str]:
    """`copy` has the new columns of `schema.instances`. Returns the spool's names now unused."""
    is_moved = copy["study_key"] != run.study_key
    is_renamed = is_moved or copy["subject_digest"] != run.subject_digest
    is_rescaled = copy["geometry_digest"] != run.geometry_digest
    waiting, served, report_files = (
        study_runs.withdraw(db, run.study_key) if is_renamed or is_rescaled else (set(), set(), [])
    )
    new = {**copy, "pixel_digest": copy["pixel_digest"] or run.pixel_digest}
    new |= search_text.of({**run._mapping, **new})
    db.execute(instances.update().filter_by(id=run.id), new)
    patients.drop_empty(db, [run.study_key])
    of_run = job_table.c.instance_id == run.id
    # A worker that is reading the old file loses its claim.
    unclaimed = {"owner": None, "claim": None, "due_at": now()}
    db.execute(move_job("interrupt", "queued").where(of_run), unclaimed)
    _resume(store, db, run.id)
    all_jobs = _jobs_of(db, run.id)
    spent = [run.file, *report_files]
    if is_renamed or is_rescaled:
        what = "patient or study" if is_moved else "geometry" if is_rescaled else "attributes"
        audit.record(db, source, "corrected", all_jobs[-1].id, what)
    owed = {}
    for job in all_jobs:
        if job.state == "analysed" and (is_renamed or is_rescaled):
            owed[job.id] = _withdraw_deliveries(db, job, is_moved or is_rescaled)
            if is_renamed:
                spent.append(_withdraw_objects(store, db, job))
        elif job.state == "analysed":
            outbox.enqueue(db, job.id, _drop_stand_ins(db, job), job.priority)
    if owed:
        _replace(db, all_jobs, owed, is_moved, is_rescaled)
    study_runs.reopen(db, run.study_key, waiting | served if is_moved else waiting)
    return list(filter(None, spent))


def superseded_runs(db: sa.Connection, uid: str) -> set[int]:
    of_uid = sa.select(instances.c.id).filter_by(sop_instance_uid=uid)
    return set(db.scalars(of_uid.where(superseded.is_superseded())))


def heed_last_copy(
    store: Store, db: sa.Connection, uid: str, were_superseded: Collection[int], source: str
) -> list[str]:
    """Withholds or resumes the results of each run of this UID. Returns the names now unused."""
    are_superseded = superseded_runs(db, uid)
    runs = sa.select(instances, superseded.has_moved().label("has_moved"))
    spent = []
    for run in db.execute(runs.where(instances.c.sop_instance_uid == uid)).all():
        if run.id in are_superseded and run.id not in were_superseded:
            spent += _withhold(db, run, source)
        elif run.id not in are_superseded and run.file:
            _resume(store, db, run.id)
    return spent


def _withhold(db: sa.Connection, run: Row, source: str) -> list[str]:
    waiting, served, report_files = study_runs.withdraw(db, run.study_key)
    peers = waiting | served if run.has_moved else waiting
    all_jobs = _jobs_of(db, run.id)
    for job in all_jobs:
        outbox.withhold(db, outbox.of_job(job.id))
        if job.state == "analysed":
            # Withheld at once, and so remembered for the day that the run is back.
            again = {peer: [STUDY] for peer in peers if STUDY in job.destinations.get(peer, ())}
            outbox.enqueue(db, job.id, again, job.priority)
    audit.record(db, source, "superseded", all_jobs[-1].id)
    study_runs.reopen(db, run.study_key, peers)
    return report_files


def _resume(store: Store, db: sa.Connection, instance_id: int) -> None:
    due = {"reason": None, "attempts": 0, "due_at": now()}
    for job in _jobs_of(db, instance_id):
        withheld = outbox.of_job(job.id) & outbox.is_withheld()
        is_owed = db.execute(move_delivery("resume", "pending").where(withheld), due).rowcount
        if is_owed and job.folder is None:
            # Retention has removed the objects meanwhile.
            owed = _withdraw_deliveries(db, job, is_sent_anew=False)
            _withdraw_objects(store, db, job)
            outbox.enqueue(db, job.id, owed, job.priority)


def _jobs_of(db: sa.Connection, instance_id: int) -> Sequence[Row]:
    of_run = sa.select(job_table).filter_by(instance_id=instance_id)
    return db.execute(of_run.order_by(job_table.c.id)).all()


def _withdraw_deliveries(db: sa.Connection, job: Row, is_sent_anew: bool) -> dict[str, list[str]]:
    """Returns the kinds that each peer was still waiting for."""
    if not is_sent_anew:
        outbox.count_as_delivered(db, outbox.of_job(job.id))
    owed = _waiting(db, job)
    _drop_stand_ins(db, job)
    outbox.cancel(db, outbox.of_job(job.id), WITHDRAWN)
    return owed


def _drop_stand_ins(db: sa.Connection, job: Row) -> dict[str, list[str]]:
    """So that a rendering from the old file, which may be under way, has nothing left to fail."""
    is_stand_in = (results.c.job_id == job.id) & (results.c.file_name == UNMADE)
    owed = _waiting(db, job, is_stand_in)
    db.execute(results.delete().where(is_stand_in))
    return owed


def _waiting(db: sa.Connection, job: Row, *only: sa.ColumnElement[bool]) -> dict[str, list[str]]:
    query = outbox.detailed().where(results.c.job_id == job.id, outbox.is_owed(), *only)
    return outbox.kinds_by_peer(db.execute(query.order_by(deliveries.c.id)))


def _withdraw_objects(store: Store, db: sa.Connection, job: Row) -> str | None:
    """Gives the job a folder without them, and returns its old one."""
    current = results.update().filter_by(job_id=job.id, withdrawn_at=None)
    db.execute(current, {"withdrawn_at": now()})
    partial = store.spool.partial_for_job("correction", job.id)
    if job.folder:
        objects = set(db.scalars(sa.select(results.c.file_name).filter_by(job_id=job.id)))
        for path in store.spool.path(job.folder).glob("*"):
            if path.name not in objects:
                shutil.copy(path, partial)
    emptied = {"folder": store.spool.keep(partial), "kinds_made": []}
    db.execute(job_table.update().filter_by(id=job.id), emptied)
    return job.folder


def _replace(
    db: sa.Connection,
    all_jobs: Sequence[Row],
    owed: Mapping[int, Mapping[str, Sequence[str]]],
    is_moved: bool,
    is_rescaled: bool,
) -> None:
    fruitful = ("analysed", *BUSY_JOBS)
    whole = [job for job in all_jobs if job.origin != "measure" and job.state in fruitful]
    if not whole:
        return
    latest = [job for job in whole if job.destinations or job is whole[0]][-1]
    if is_moved or is_rescaled:
        owed = {latest.id: {peer: x for job in whole for peer, x in job.destinations.items()}}
    wanted = owed.get(latest.id, {})
    everywhere = {"destinations": {**wanted, **latest.destinations}}
    db.execute(job_table.update().filter_by(id=latest.id), everywhere)
    has_record = db.scalar(sa.select(analyses.c.job_id).filter_by(job_id=latest.id))
    # Objects are made only for a peer or by an analysis, and these were never meant for a peer.
    is_needed = is_rescaled or not latest.destinations or (wanted and not has_record)
    if latest.state == "analysed" and is_needed:
        jobs.insert(db, latest.instance_id, jobs.Order("reanalysis", latest.priority, wanted))
        owed = {**owed, latest.id: {}}
    for job in all_jobs:
        if job.state == "analysed":
            outbox.enqueue(db, job.id, owed.get(job.id, {}), job.priority)
