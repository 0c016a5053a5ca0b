"""The queue of studies that wait for their report.

A report's objects are results of one of the study's jobs, so they are delivered, kept and erased
as that job's own are.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from storage import audit
from storage.queue import outbox, study_runs
from storage.queue.moves import move_delivery
from storage.queue.nodes import LEASE
from storage.queue.renderings import Rendering
from storage.queue.states import BUSY_JOBS, OPEN_DELIVERIES, STUDY
from storage.schema import UNMADE, Row, deliveries, instances, jobs, now, reports, results
from storage.store import Store

# Made once: an alias takes longer to make than a claim takes to run.
_RUN, _JOB, _URGENT = instances.alias(), jobs.alias(), jobs.alias()


@dataclass(frozen=True)
class Reporting(Rendering):
    """One peer's wait for one study. `job` is the one that the objects will be kept with."""

    runs: list[Row]
    last: Row | None
    """The study's latest report, for any peer."""
    predecessors: list[Row]
    """The objects of the latest report that was meant for this peer, or else its runs' own."""

    @property
    def peer(self) -> str:
        return self.deliveries[0].peer

    @property
    def version(self) -> int:
        return self.last.version + 1 if self.last else 1


def claim(store: Store, owner: str, quiet_s: float) -> Reporting | None:
    """Leases a study that has been quiet for so long, unless a more urgent analysis is waiting."""
    # As an expression the state cannot tempt the planner away from the few stand-ins.
    is_due = outbox.is_unmade() & (deliveries.c.state + "" == "pending")
    is_due &= (results.c.kind == STUDY) & (deliveries.c.due_at <= now())
    is_outranked = sa.exists().where(
        _URGENT.c.state == "queued",
        _URGENT.c.priority < deliveries.c.priority,
        _URGENT.c.due_at <= now(),
    )
    first = store.row(
        sa.select(instances.c.study_key, deliveries.c.peer)
        .select_from(deliveries.join(results).join(jobs).join(instances))
        .where(is_due, _is_quiet(quiet_s), ~outbox.is_in_doubt(), ~is_outranked)
        .order_by(deliveries.c.priority, deliveries.c.id)
    )
    if first is None:
        return None
    study_key, peer = first
    with store.transaction(durable=False) as db:
        _lock(db, study_key)
        mine = outbox.detailed().where(study_runs.of_study(study_key), deliveries.c.peer == peer)
        ids = [delivery.id for delivery in db.execute(mine.where(is_due))]
        lease = {"owner": owner, "due_at": now() + LEASE}
        db.execute(deliveries.update().where(deliveries.c.id.in_(ids)), lease)
        leased = db.execute(mine.where(deliveries.c.id.in_(ids)).order_by(jobs.c.id)).all()
        if not leased:
            return None
        is_made = (results.c.file_name != UNMADE) & (jobs.c.origin != "measure")
        made = db.execute(mine.where(is_made).order_by(results.c.id)).all()
        sent = [x for x in made if x.sent_at or x.state in OPEN_DELIVERIES]
        latest = {x.kind: x for x in sent if x.kind.startswith(STUDY)}
        # A peer that takes each run's own objects gets a study's report once it is signed.
        predecessors = list(latest.values()) or [x for x in sent if x.withdrawn_at is None]
        about = sa.select(jobs, instances.c.study_key, instances.c.study_uid).join(instances)
        job = db.execute(about.where(jobs.c.id == leased[-1].job_id)).one()
        runs = study_runs.members(db, study_key, peer)
        return Reporting(job, list(leased), runs, _last(db, study_key), predecessors)


def send_again(store: Store, reporting: Reporting, kinds: Collection[str], made_of: str) -> bool:
    """Gives the peer the latest report, UIDs unchanged, if a new one would have that content."""
    last = reporting.last
    if last is None or last.content != made_of or last.withdrawn_at:
        return False
    with store.transaction() as db:
        _lock(db, reporting.job.study_key)
        folder = db.scalar(sa.select(jobs.c.folder).filter_by(id=last.job_id))
        if not folder or not _is_unchanged(db, reporting):
            return False
        _hand_over(db, reporting, last.job_id, last.version, kinds)
    store.delivery_bell.ring()
    return True


def finish(
    store: Store,
    reporting: Reporting,
    kinds: Collection[str],
    made_of: str,
    made: Sequence[Mapping[str, str]],
    partial: Path,
) -> bool:
    """Keeps a new version, and queues these kinds of it. False if the study changed meanwhile."""
    job, version = reporting.job, reporting.version
    with store.transaction() as db:
        _lock(db, job.study_key)
        if not _is_unchanged(db, reporting):
            return False
        for result in made:
            name = _prefix(version) + result["file_name"]
            (partial / result["file_name"]).rename(partial / name)
            row = {"kind": f"{STUDY}_{result['kind']}", "file_name": name, "job_id": job.id}
            db.execute(results.insert(), {**result, **row})
        # A crash before the commit leaves files that no row names, and the next try replaces them.
        store.spool.add(partial, job.folder)
        report = {"study_key": job.study_key, "version": version, "job_id": job.id}
        db.execute(reports.insert(), report | {"content": made_of})
        _hand_over(db, reporting, job.id, version, kinds, is_new=True)
        audit.record(db, reporting.deliveries[0].owner, "reported", job.id, f"version {version}")
    store.delivery_bell.ring()
    return True


def _hand_over(
    db: sa.Connection,
    reporting: Reporting,
    job_id: int,
    version: int,
    kinds: Collection[str],
    is_new: bool = False,
) -> None:
    """Puts a report's objects in the place of all the peer's stand-ins in the study."""
    peer, in_study = reporting.peer, study_runs.of_study(reporting.job.study_key)
    mine = db.execute(outbox.detailed().where(in_study, deliveries.c.peer == peer)).all()
    waits = [x for x in mine if x.kind == STUDY and x.state in OPEN_DELIVERIES]
    db.execute(deliveries.delete().where(deliveries.c.id.in_([x.id for x in waits])))
    is_awaited = sa.exists().where(deliveries.c.result_id == results.c.id)
    db.execute(results.delete().where(results.c.id.in_([x.result_id for x in waits]), ~is_awaited))
    waited = jobs.c.id.in_([x.job_id for x in waits])
    db.execute(jobs.update().where(waited), {"reported_with": job_id})
    # A key image keeps its UID from one version to the next.
    has = {x.sop_instance_uid for x in mine if is_new and x.state not in ("cancelled", "failed")}
    objects = outbox.objects_of(job_id).where(results.c.file_name.startswith(_prefix(version)))
    due = {"reason": None, "attempts": 0, "owner": None, "due_at": now()}
    first = {"state": "pending", "priority": min(x.priority for x in waits), "created_at": now()}
    for result in db.execute(objects).all():
        if result.kind.removeprefix(f"{STUDY}_") in kinds and result.sop_instance_uid not in has:
            key = {"result_id": result.id, "peer": peer}
            if not db.execute(move_delivery("resend", "pending").filter_by(**key), due).rowcount:
                db.execute(deliveries.insert(), key | due | first)


def _is_quiet(quiet_s: float) -> sa.ColumnElement[bool]:
    """Of the study of the enclosing query's instance."""
    run, job, key = _RUN, _JOB, instances.c.study_key
    # A time far ahead comes from a clock that was wrong, and must not hold the report back.
    lately = now() - timedelta(seconds=quiet_s), now() + timedelta(seconds=quiet_s)
    has_grown = sa.exists().where(
        run.c.study_key == key, _unindexed(run.c.kept_at).between(*lately)
    )
    was_corrected = sa.exists().where(
        reports.c.study_key == key, reports.c.withdrawn_at.between(*lately)
    )
    is_busy = sa.exists().where(
        run.c.study_key == key, job.c.instance_id == run.c.id, (job.c.state + "").in_(BUSY_JOBS)
    )
    return ~has_grown & ~was_corrected & ~is_busy


def _unindexed(time: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """As an expression it cannot tempt the planner away from the index by study."""
    return sa.func.coalesce(time, time)


def _is_unchanged(db: sa.Connection, reporting: Reporting) -> bool:
    """No run came, went or was corrected, no other worker was first, and the wait still stands."""
    job = reporting.job
    waits = sa.select(deliveries.c.id).where(
        deliveries.c.id.in_([x.id for x in reporting.deliveries])
    )
    runs = study_runs.members(db, job.study_key, reporting.peer)
    return (
        bool(db.execute(waits.filter_by(state="pending")).first())
        and db.scalar(sa.select(jobs.c.folder).filter_by(id=job.id)) == job.folder
        and _last(db, job.study_key) == reporting.last
        and study_runs.content(runs, ()) == study_runs.content(reporting.runs, ())
    )


def _lock(db: sa.Connection, study_key: int) -> None:
    runs = sa.select(instances.c.id).filter_by(study_key=study_key).order_by(instances.c.id)
    db.execute(runs.with_for_update())


def _last(db: sa.Connection, study_key: int) -> Row | None:
    versions = sa.select(reports).filter_by(study_key=study_key)
    return db.execute(versions.order_by(reports.c.version.desc()).limit(1)).first()


def _prefix(version: int) -> str:
    return study_runs.FILES.replace("*", f"{version}-")
