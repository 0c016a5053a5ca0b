"""The queue of jobs.

A claim is a lease that its node renews. Only the holder of the latest claim can finish a job,
so a job that was taken from a stalled node still gets one set of results.
"""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from storage import analyses, audit, schema
from storage.errors import StorageError
from storage.queue import outbox, roster, study_runs
from storage.queue.moves import move_job
from storage.queue.nodes import LEASE
from storage.queue.states import FINISHED_JOBS, OPEN_JOBS, JobState
from storage.schema import Row, deliveries, instances, jobs, now
from storage.spool import remove
from storage.store import Store

Origin = Literal["received", "backfill", "upload", "reanalysis", "measure"]

INTERACTIVE, LIVE, BACKGROUND = 0, 10, 20
"""Priorities; the lowest number goes first."""

MAX_INTERRUPTIONS = 10
_NEW_COUNTS = {"attempts": 0, "interruptions": 0}
_UNCLAIMED = {"owner": None, "claim": None}


@dataclass(frozen=True)
class Order:
    """What is wanted of a job."""

    origin: Origin = "received"
    priority: int = LIVE
    destinations: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The kinds of result object for each peer, by its name."""
    frame_index: int | None = None
    box: Sequence[float] | None = None


@dataclass(frozen=True)
class Completion:
    state: Literal["analysed", "skipped", "failed"]
    analysis: analyses.Entry
    kinds: Sequence[str] = ()
    """The kinds of object that were rendered."""
    results: Sequence[Mapping[str, str]] = ()
    """Rows for `schema.results`, without job, in sending order."""


def insert(
    db: sa.Connection,
    instance_id: int,
    order: Order,
    state: JobState = "queued",
    reason: str | None = None,
) -> int:
    at = now()
    row = vars(order) | _NEW_COUNTS | {"instance_id": instance_id, "state": state, "reason": reason}
    times = {"created_at": at, "due_at": at, "finished_at": at if state == "skipped" else None}
    return db.execute(jobs.insert().returning(jobs.c.id), row | times).scalar_one()


def claim(store: Store, owner: str) -> Row | None:
    """The next job, with its run's `file`, now running and leased to `owner`."""
    turn = (
        sa.select(jobs.c.id)
        .where(jobs.c.state == "queued", jobs.c.due_at <= now())
        .order_by(jobs.c.priority, jobs.c.id)
        .limit(1)
    )
    if store.row(turn) is None:
        return None
    with store.transaction(durable=False) as db:
        job_id = db.execute(turn.with_for_update(skip_locked=True)).scalar()
        if job_id is None:
            return None
        lease = {"owner": owner, "claim": uuid.uuid4().hex, "due_at": now() + LEASE}
        db.execute(move_job("claim", "running").filter_by(id=job_id), lease | {"started_at": now()})
        return db.execute(_with_file(job_id)).one()


def finish(store: Store, job: Row, completion: Completion, partial: Path) -> bool:
    """Stores the folder of results, then queues their deliveries. False if the claim was lost."""
    folder = store.spool.keep(partial)
    summary = {"folder": folder, "kinds_made": list(completion.kinds), "finished_at": now()}
    with store.transaction() as db:
        done = db.execute(
            _while_claimed(job, "finish", completion.state)
            .values(summary | _UNCLAIMED)
            .returning(jobs.c.destinations, jobs.c.priority)
        ).first()
        if done:
            analyses.put(db, job.id, completion.analysis)
            for result in completion.results:
                db.execute(schema.results.insert(), {**result, "job_id": job.id})
            if completion.state == "analysed":
                outbox.enqueue(db, job.id, done.destinations, done.priority)
            else:
                study_runs.reopen_for(db, job.id)
            audit.count(db, completion.state)
    store.delivery_bell.ring()
    # A first try that failed as bad input left a folder, which a retry replaces.
    if stale := (job.folder if done else folder):
        remove(store.spool.path(stale))
    return done is not None


def give_up(store: Store, job: Row, reason: str, max_attempts: int) -> str:
    """Ends a try that crashed or hung, and returns the job's new state."""
    attempts = job.attempts + 1
    state: JobState = "held" if attempts >= max_attempts else "queued"
    due_at = now() + timedelta(seconds=attempts**2)
    change = {"reason": reason, "attempts": attempts, "due_at": due_at}
    with store.transaction() as db:
        db.execute(_while_claimed(job, "interrupt", state), change | _UNCLAIMED)
        if state == "held":
            study_runs.reopen_for(db, job.id)
    return state


def put_back(store: Store, job: Row, reason: str | None = None, wait_s: float = 0) -> None:
    """Ends a try that stopped through no fault of the run's."""
    change = {"reason": reason, "due_at": now() + timedelta(seconds=wait_s)}
    with store.transaction() as db:
        db.execute(_while_claimed(job, "interrupt", "queued"), change | _UNCLAIMED)


def recover(store: Store, owner: str | None = None) -> None:
    """Frees the jobs whose lease has ended, and those of an `owner` that is starting afresh."""
    lost = (jobs.c.state == "running") & ((jobs.c.due_at < now()) | (jobs.c.owner == (owner or "")))
    if store.row(sa.select(jobs.c.id).where(lost)) is None:
        return
    free = _UNCLAIMED | {"due_at": now(), "interruptions": jobs.c.interruptions + 1}
    reason = f"The node stopped during {MAX_INTERRUPTIONS} analyses of this run."
    with store.transaction() as db:
        is_hopeless = jobs.c.interruptions + 1 >= MAX_INTERRUPTIONS
        hold = move_job("interrupt", "held").where(lost, is_hopeless)
        db.execute(hold.values(free | {"reason": reason}))
        db.execute(move_job("interrupt", "queued").where(lost).values(free))
    store.job_bell.ring()


def retry(store: Store, job_id: int, actor: str) -> None:
    with store.transaction() as db:
        job = _lock_with_pixels(db, job_id)
        change = {"reason": None, "due_at": now(), "finished_at": None} | _NEW_COUNTS
        if not db.execute(move_job("retry", "queued").filter_by(id=job_id), change).rowcount:
            raise StorageError(f"Job {job_id} is {job.state}; only held and failed jobs retry.")
        analyses.forget(db, job_id)
        audit.record(db, actor, "retry", job_id)
    store.job_bell.ring()


def dismiss(store: Store, job_id: int, actor: str, peer: str | None = None) -> None:
    """Gives up a held job, or else its failed deliveries, or else those that wait."""
    theirs = outbox.of_job(job_id) & (deliveries.c.peer == peer if peer else sa.true())
    with store.transaction() as db:
        change = {"reason": f"Dismissed by {actor}.", "finished_at": now()}
        held = move_job("dismiss", "skipped").filter_by(id=job_id)
        if not (
            (not peer and db.execute(held, change).rowcount)
            or outbox.cancel(db, theirs & (deliveries.c.state == "failed"))
            or outbox.cancel(db, theirs)
        ):
            raise StorageError(
                f"Job {job_id} has no open deliveries to {peer}."
                if peer
                else f"Job {job_id} is not held and has no open deliveries."
            )
        audit.record(db, actor, "dismiss", job_id, f"to {peer}" if peer else "")


def dismiss_peer(store: Store, peer: str, actor: str) -> int:
    """Gives up all that is open for a peer, and what unfinished jobs would make for it."""
    with store.transaction() as db:
        roster.rewrite_destinations(db, jobs, peer, None, jobs.c.state.in_(OPEN_JOBS))
        cancelled = outbox.cancel(db, deliveries.c.peer == peer)
        audit.record(db, actor, "dismiss", detail=f"{cancelled} deliveries to {peer}")
    return cancelled


def reanalyse(store: Store, job_id: int, order: Order, actor: str) -> int:
    """Queues a new job for the same run, and returns its number."""
    with store.transaction() as db:
        job = _lock_with_pixels(db, job_id)
        if job.state not in FINISHED_JOBS:
            raise StorageError(f"Job {job_id} is still {job.state}.")
        new_id = insert(db, job.instance_id, order)
        audit.record(db, actor, order.origin, new_id, f"of job {job_id}")
    store.job_bell.ring()
    return new_id


def predecessors(store: Store, job: Row) -> list[Row]:
    """The result objects that a re-analysis supersedes.

    They are those of the latest job to end before it that was sent anywhere, or else of the latest.
    """
    if job.origin != "reanalysis":
        return []
    earlier = store.row(
        sa.select(jobs.c.id)
        .filter_by(instance_id=job.instance_id, state="analysed")
        .where(jobs.c.finished_at < job.finished_at if job.finished_at else sa.true())
        .order_by(outbox.exists_for_job().desc(), jobs.c.origin == "measure", jobs.c.id.desc())
    )
    is_own = ~study_runs.is_study_object()
    return store.rows(outbox.objects_of(earlier.id).where(is_own)) if earlier else []


def _with_file(job_id: int) -> sa.Select[Any]:
    about = (instances.c[name] for name in ("file", "sop_instance_uid", "is_in_doubt"))
    return sa.select(jobs, *about).join(instances).where(jobs.c.id == job_id)


def _while_claimed(job: Row, move: str, target: JobState) -> sa.Update:
    return move_job(move, target).filter_by(id=job.id, claim=job.claim)


def _lock_with_pixels(db: sa.Connection, job_id: int) -> Row:
    job = db.execute(_with_file(job_id).with_for_update()).first()
    if job is None:
        raise StorageError(f"There is no job {job_id}.")
    if job.file is None:
        raise StorageError(
            f"The node no longer holds the run of job {job_id}. Send it again from the PACS first, "
            f"or try `angionode fetch {job_id}`."
        )
    return job
