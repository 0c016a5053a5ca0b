"""Takes in an object: keeps its file, and decides whether it is new work."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

import sqlalchemy as sa

from storage import audit, schema
from storage.queue import jobs, outbox
from storage.queue.jobs import Order
from storage.queue.states import OPEN_JOBS
from storage.schema import Row, instances, now, results
from storage.spool import remove
from storage.store import Store


@dataclass(frozen=True)
class Instance:
    sop_instance_uid: str
    digest: str = ""
    """Equal for equal content."""
    sop_class_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    patient_name: str = ""
    accession_number: str = ""
    study_date: str = ""
    label: str = ""
    frames: int = 0
    size_bytes: int = 0


@dataclass(frozen=True)
class Admission:
    outcome: Literal["queued", "held", "skipped", "repeat", "own"]
    job_id: int
    keeps_file: bool = field(default=False, compare=False)


def admit(store: Store, instance: Instance, source: str, partial: Path, order: Order) -> Admission:
    """Queues a run. When this returns, file and job are on disk; `partial` is used up."""
    name = store.spool.keep(partial)
    # After an error the commit may yet have happened, so the file is left to the orphan sweep.
    admission = _decide(store, instance, source, name, order, None)
    if not admission.keeps_file:
        remove(store.spool.path(name))
    store.job_bell.ring()
    store.delivery_bell.ring()
    return admission


def skip(store: Store, instance: Instance, source: str, reason: str) -> Admission:
    """Records an object that is neither analysed nor kept."""
    return _decide(store, instance, source, None, Order(), reason)


def _decide(
    store: Store,
    instance: Instance,
    source: str,
    file: str | None,
    order: Order,
    reason: str | None,
) -> Admission:
    with store.transaction() as db:
        if not store.is_sqlite:
            # Two nodes may be handed the same UID at once.
            uid_hash = sa.func.hashtext(instance.sop_instance_uid)
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(uid_hash)))
        stands_alone = order.origin == "upload"
        earlier = [] if stands_alone else _earlier_jobs(db, instance)
        admission = None if stands_alone else _known(db, instance, earlier, file, order)
        if admission is None:
            version = max((job.version for job in earlier), default=0) + 1
            row = asdict(instance) | {"source": source, "received_at": now(), "file": file}
            instance_id = db.execute(
                instances.insert().returning(instances.c.id),
                row | {"version": None if stands_alone else version},
            ).scalar_one()
            admission = _add_job(db, instance_id, instance, earlier, order, reason)
        action = "uploaded" if stands_alone else "received"
        audit.record(db, source, action, admission.job_id, admission.outcome)
        audit.count(db, "received")
        if admission.outcome in ("skipped", "repeat", "own"):
            audit.count(db, admission.outcome)
    return admission


def _earlier_jobs(db: sa.Connection, instance: Instance) -> list[Row]:
    """The jobs of objects that arrived under the same UID, newest first."""
    about = [instances.c[name] for name in ("version", "digest", "study_uid", "patient_id")]
    query = (
        sa.select(schema.jobs, instances.c.file, *about)
        .join(instances)
        .where(instances.c.sop_instance_uid == instance.sop_instance_uid)
        .where(instances.c.version.is_not(None))
        .order_by(schema.jobs.c.id.desc())
        .with_for_update()
    )
    return list(db.execute(query))


def _known(
    db: sa.Connection, instance: Instance, earlier: list[Row], file: str | None, order: Order
) -> Admission | None:
    made_by = sa.select(results.c.job_id).filter_by(sop_instance_uid=instance.sop_instance_uid)
    if instance.sop_instance_uid and (own := db.execute(made_by).first()):
        return Admission("own", own.job_id)
    same = [job for job in earlier if job.digest == instance.digest and job.origin != "measure"]
    if file is None:
        return Admission("repeat", same[0].id) if same else None
    # What a rule once turned away is new work when the rules now want it.
    analysed = [job for job in same if not _was_turned_away(job)]
    if not analysed:
        return None
    served = {peer for job in analysed for peer in job.destinations}
    wanted = {peer: kinds for peer, kinds in order.destinations.items() if peer not in served}
    # A re-analysis that failed or was dismissed has nothing to give.
    fruitful = (job for job in analysed if job.state in (*OPEN_JOBS, "analysed"))
    return _repeat(db, next(fruitful, analysed[0]), file, replace(order, destinations=wanted))


def _repeat(db: sa.Connection, job: Row, file: str, order: Order) -> Admission:
    """A repeat that is routed to further peers gets them the one set of results.

    If retention has removed the run, this copy takes its place, to render their objects from.
    If the results are gone too, the run is analysed again for those peers.
    """
    is_analysed = job.state == "analysed"
    restores = is_analysed and job.file is None and bool(order.destinations)
    if restores:
        db.execute(instances.update().filter_by(id=job.instance_id), {"file": file})
    if is_analysed and job.folder is None and order.destinations:
        return Admission("queued", jobs.insert(db, job.instance_id, order), restores)
    priority = min(order.priority, job.priority)
    if order.destinations or priority != job.priority:
        change = {"destinations": {**job.destinations, **order.destinations}, "priority": priority}
        db.execute(schema.jobs.update().filter_by(id=job.id), change)
    if is_analysed:
        outbox.enqueue(db, job.id, order.destinations, priority)
    return Admission("repeat", job.id, restores)


def _add_job(
    db: sa.Connection,
    instance_id: int,
    instance: Instance,
    earlier: list[Row],
    order: Order,
    skip_reason: str | None,
) -> Admission:
    if skip_reason:
        return Admission("skipped", jobs.insert(db, instance_id, order, "skipped", skip_reason))
    # A PACS keeps one object per UID, and results name their source by UID alone. Results for a
    # second content in the same study could be drawn on the first one's pixels.
    for job in earlier:
        same_study = (job.study_uid, job.patient_id) == (instance.study_uid, instance.patient_id)
        if same_study and job.state != "failed" and not _was_turned_away(job):
            reason = (
                f"Has the SOP Instance UID of job {job.id}, but other content or encoding. "
                "Retry it to analyse it too, or dismiss it."
            )
            return Admission("held", jobs.insert(db, instance_id, order, "held", reason), True)
    return Admission("queued", jobs.insert(db, instance_id, order), True)


def _was_turned_away(job: Row) -> bool:
    return job.state == "skipped" and job.started_at is None
