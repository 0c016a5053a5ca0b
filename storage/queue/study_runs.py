"""What a study's report for a peer is made from, and when it has to be made again.

A run that waits for that report has a stand-in of the kind `STUDY` with a pending delivery, as in
`storage.queue.renderings`. So the wait outlives a restart, and keeps the run from retention.
"""

import hashlib
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from storage.queue import outbox, superseded
from storage.queue.states import OPEN_DELIVERIES, STUDY
from storage.schema import UNMADE, Row, deliveries, instances, jobs, now, reports, results

WITHDRAWN = "Withdrawn, because one of the study's runs was corrected or erased."
FILES = "study-*"
_FACTS = (
    *("id", "state", "finished_at", "subject_digest", "geometry_digest"),
    *("last_edit_id", "signature_id"),
)


def members(db: sa.Connection, study_key: int, peer: str) -> list[Row]:
    """For each run that was routed to the peer or turned away, the job that it counts by.

    An upload, or an analysis that was not to be sent, never reaches a peer through a report.
    """
    has_left = superseded.is_superseded()
    about = [column for column in instances.c if column.name != "id"]
    query = sa.select(jobs, *about).join(instances).where(instances.c.study_key == study_key)
    found = db.execute(query.where(~has_left, jobs.c.origin != "measure")).all()
    # As in `is_current`, a job that waits, is held or failed hides no earlier finding.
    found = sorted(found, key=lambda job: (bool(job.model) and job.state != "failed", job.id))
    latest = {
        job.sop_instance_uid: job
        for job in found
        if peer in job.destinations or (job.state == "skipped" and job.started_at is None)
    }
    return sorted(latest.values(), key=lambda job: job.id)


def content(runs: Sequence[Row], kinds: Iterable[str]) -> str:
    """Equal exactly when a report would say the same."""
    facts = [[getattr(run, name) for name in _FACTS] for run in runs]
    return hashlib.sha256(repr((facts, sorted(kinds))).encode()).hexdigest()


def of_study(study_key: int) -> sa.ColumnElement[bool]:
    """Whether the enclosing query's result is that of a job in the study."""
    job, run = jobs.alias(), instances.alias()
    ids = sa.select(job.c.id).join(run, run.c.id == job.c.instance_id)
    return results.c.job_id.in_(ids.where(run.c.study_key == study_key))


def is_study_object() -> sa.ColumnElement[bool]:
    return results.c.kind.startswith(STUDY) & (results.c.file_name != UNMADE)


def reopen(db: sa.Connection, study_key: int, peers: Iterable[str]) -> None:
    """Has the study reported again, if the node still holds a run that was analysed for them."""
    for peer in peers:
        # A person may have found a lesion in a run that the software skipped.
        read = (x for x in members(db, study_key, peer) if x.state == "analysed" or x.lesion_count)
        held = [x for x in read if x.file]
        if job := next((x for x in reversed(held) if x.folder), None):
            outbox.enqueue(db, job.id, {peer: [STUDY]}, job.priority)


def reopen_for(db: sa.Connection, job_id: int) -> None:
    """A run that was skipped, failed or is held has no objects, but its study's report lists it."""
    query = sa.select(jobs.c.destinations, instances.c.study_key).join(instances)
    if job := db.execute(query.where(jobs.c.id == job_id)).first():
        peers = [peer for peer, kinds in job.destinations.items() if STUDY in kinds]
        for peer in peers:
            if job_id in {member.id for member in members(db, job.study_key, peer)}:
                reopen(db, job.study_key, [peer])


def unsign(db: sa.Connection, study_key: int) -> None:
    runs = sa.select(instances.c.id).filter_by(study_key=study_key)
    signed = jobs.c.instance_id.in_(runs) & jobs.c.signature_id.is_not(None)
    db.execute(jobs.update().where(signed), {"signature_id": None})


def withdraw(db: sa.Connection, study_key: int) -> tuple[set[str], set[str], list[str]]:
    """None of the study's objects leaves from now on, and it is no longer signed.

    Returns the peers that were waiting for a report, those that have one, and the files to remove.
    """
    unsign(db, study_key)
    of_reports = of_study(study_key) & results.c.kind.startswith(STUDY)
    found = db.execute(outbox.detailed().where(of_reports)).all()
    waiting = {x.peer for x in found if x.state in OPEN_DELIVERIES}
    served = {x.peer for x in found if x.sent_at}
    standing = of_reports & is_study_object() & results.c.withdrawn_at.is_(None)
    files = db.execute(sa.select(jobs.c.folder, results.c.file_name).join(results).where(standing))
    spent = [f"{folder}/{name}" for folder, name in files if folder]
    outbox.cancel(
        db, deliveries.c.result_id.in_(sa.select(results.c.id).where(standing)), WITHDRAWN
    )
    db.execute(results.update().where(standing), {"withdrawn_at": now()})
    db.execute(reports.update().filter_by(study_key=study_key), {"withdrawn_at": now()})
    return waiting, served, spent
