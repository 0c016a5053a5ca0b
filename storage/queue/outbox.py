"""Deliveries: one for each result object and peer."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, Literal

import sqlalchemy as sa

from storage import audit
from storage.errors import StorageError
from storage.queue import restore, roster, superseded
from storage.queue.moves import move_delivery, move_job
from storage.queue.nodes import LEASE
from storage.queue.peers import back_off_s
from storage.queue.states import BUSY_JOBS, OPEN_DELIVERIES, RESTORED, STUDY
from storage.schema import UNMADE, Row, deliveries, instances, jobs, now, peers, results
from storage.store import Store

BATCH = 20
# What has been tried goes last, so that an object that upsets a peer cannot hold up the others.
_IN_TURN = (deliveries.c.priority, deliveries.c.attempts, deliveries.c.id)

Verdict = Literal["delivered", "uncommitted", "pending", "failed"]


def enqueue(
    db: sa.Connection, job_id: int, destinations: Mapping[str, Sequence[str]], priority: int
) -> int:
    """Makes the job's objects due at these peers, whether or not they went there before.

    A kind that is not made yet gets a stand-in, which `storage.queue.renderings` replaces.
    Every run's delivery starts here, so this is where a superseded one is stopped.
    """
    of_this_job = _standing(job_id)
    about = sa.select(jobs.c.kinds_made, superseded.is_superseded().label("is_superseded"))
    job = db.execute(about.join_from(jobs, instances).where(jobs.c.id == job_id)).one()
    known = {result.kind for result in db.execute(of_this_job)}.union(job.kinds_made or ())
    names = ("sop_class_uid", "sop_instance_uid", "series_instance_uid", "file_name")
    for kind in dict.fromkeys(kind for kinds in destinations.values() for kind in kinds):
        if kind not in known:
            stand_in = dict.fromkeys(names, UNMADE) | {"job_id": job_id, "kind": kind}
            db.execute(results.insert(), stand_in)
    made = db.execute(of_this_job).all()
    due = {"reason": None, "attempts": 0, "sends": 0, "owner": None, "due_at": now()}
    keys = [
        {"result_id": result.id, "peer": peer}
        for peer, kinds in destinations.items()
        for result in made
        if result.kind in kinds
    ]
    for key in keys:
        if not db.execute(move_delivery("resend", "pending").filter_by(**key), due).rowcount:
            first = {"state": "pending", "priority": priority, "created_at": now()}
            db.execute(deliveries.insert(), key | due | first)
    if job.is_superseded:
        withhold(db, of_job(job_id))
    return len(keys)


def claim(
    store: Store,
    peer: str,
    owner: str,
    state: str = "pending",
    address: roster.Address | None = None,
    but_not: Collection[str] = (),
) -> list[Row]:
    """Leases the peer's next deliveries, each with its result's columns and its job's `folder`.

    There are none if the peer is not at the sender's `address` for it. `but_not` names kinds.
    """
    resting = sa.exists().where(peers.c.name == peer, peers.c.retry_at > now())
    turn = (
        sa.select(deliveries.c.id)
        .filter_by(state=state, peer=peer)
        .where(deliveries.c.due_at <= now(), ~resting, ~is_unmade(), ~is_in_doubt())
        .order_by(*_IN_TURN)
    )
    if address:
        turn = turn.where(~roster.is_elsewhere(peer, address))
    if but_not:
        turn = turn.where(~_is_of(but_not))
    if store.row(turn) is None:
        return []
    restore.set_aside_if_restored(store)
    with store.transaction(durable=False) as db:
        ids = db.execute(turn.limit(BATCH).with_for_update(skip_locked=True)).scalars().all()
        chosen = deliveries.c.id.in_(ids)
        db.execute(deliveries.update().where(chosen), {"owner": owner, "due_at": now() + LEASE})
        return list(db.execute(detailed().where(chosen).order_by(*_IN_TURN)))


def is_still_due(store: Store, delivery: Row) -> bool:
    """Whether a leased delivery may leave. Its run may have been corrected or erased since."""
    same = sa.select(deliveries.c.id).filter_by(id=delivery.id, owner=delivery.owner)
    return store.row(same.filter_by(state=delivery.state).where(~is_in_doubt())) is not None


def settle(
    store: Store, delivery: Row, verdict: Verdict, reason: str | None = None, wait_s: float = 0
) -> None:
    """Records the peer's answer to one object."""
    change = {
        "reason": reason,
        "attempts": delivery.attempts + 1,
        "owner": None,
        "due_at": now() + timedelta(seconds=wait_s),
    }
    stored = verdict in ("delivered", "uncommitted")
    if stored:
        change |= {"sent_at": now(), "sends": delivery.sends + 1, "transaction_uid": None}
    with store.transaction(durable=False) as db:
        db.execute(
            move_delivery("settle", verdict).filter_by(id=delivery.id, state=delivery.state),
            change,
        )
        if verdict != "pending":
            action = "sent" if stored else "undeliverable"
            detail = f"{delivery.kind} to {delivery.peer}"
            audit.record(db, delivery.owner, action, delivery.job_id, detail)
            audit.count(db, action)


def postpone(store: Store, delivery: Row, reason: str | None, longest_s: float) -> None:
    """The peer would not take the object now. Those of its kind that it has seen wait with it.

    So a peer that has no room is not offered its whole backlog over and over.
    """
    wait_s = back_off_s(delivery.attempts + 1, longest_s)
    settle(store, delivery, "pending", reason, wait_s)
    until = now() + timedelta(seconds=wait_s)
    alike = deliveries.update().filter_by(state="pending", peer=delivery.peer, owner=None)
    alike = alike.where(deliveries.c.attempts > 0, deliveries.c.due_at < until)
    with store.transaction(durable=False) as db:
        db.execute(alike.where(_is_of([delivery.kind])), {"due_at": until})


def release(store: Store, owner: str, batch: Sequence[Row] | None = None) -> None:
    """Ends the leases on deliveries that were claimed and not tried: all, or those of a batch."""
    held = deliveries.c.state.in_(OPEN_DELIVERIES) & (deliveries.c.owner == owner)
    if batch is not None:
        held &= deliveries.c.id.in_([delivery.id for delivery in batch])
    with store.transaction(durable=False) as db:
        db.execute(deliveries.update().where(held), {"owner": None, "due_at": now()})


def resend(store: Store, job_id: int, destinations: Mapping[str, Sequence[str]], actor: str) -> int:
    """Sends the job's objects, UIDs unchanged, and returns how many deliveries are due."""
    with store.transaction() as db:
        is_superseded = superseded.is_superseded().label("is_superseded")
        about = (instances.c.file, instances.c.sop_instance_uid, is_superseded)
        query = sa.select(jobs, *about).join(instances).where(jobs.c.id == job_id)
        job = db.execute(query.with_for_update()).first()
        if job is None or job.state != "analysed" or not job.sop_instance_uid:
            raise StorageError(f"Job {job_id} has no DICOM results to send.")
        if job.is_superseded:
            raise StorageError(
                f"Nothing was sent: the run of job {job_id} has come again under another identity. "
                f"`angionode jobs {job.sop_instance_uid}` finds that copy."
            )
        if job.folder is None:
            raise StorageError(f"Retention has removed the results of job {job_id}. Re-analyse it.")
        unmade = set().union(*destinations.values()) - kinds_made(db, job)
        if unmade and job.file is None:
            raise StorageError(
                f"Nothing was sent: job {job_id} has no {' or '.join(sorted(unmade))}, and the "
                "node no longer holds the run that it would be made from. Have the PACS send "
                "it again with a rule that names the peer, or leave that out of its `objects`."
            )
        queued = enqueue(db, job_id, destinations, job.priority)
        if not queued:
            raise StorageError(f"Job {job_id} has nothing for {' or '.join(destinations)}.")
        everywhere = {**job.destinations, **destinations}
        db.execute(jobs.update().filter_by(id=job_id), {"destinations": everywhere})
        db.execute(peers.update().where(peers.c.name.in_(destinations)), {"retry_at": None})
        audit.record(db, actor, "resend", job_id, f"to {', '.join(destinations)}")
    store.delivery_bell.ring()
    store.job_bell.ring()
    return queued


def retry_failed(store: Store, actor: str, job_id: int | None = None) -> int:
    """Makes one job's, or every job's, failed and waiting deliveries due now.

    Without a job, it also lets the jobs go on that a backup set aside.
    """
    stuck = move_delivery("retry", "pending").where(deliveries.c.owner.is_(None))
    stuck = stuck.where(deliveries.c.peer.not_in(roster.removed_names()))
    if job_id is not None:
        stuck = stuck.where(of_job(job_id))
    with store.transaction() as db:
        retried = db.execute(stuck, {"attempts": 0, "sends": 0, "due_at": now()}).rowcount
        if job_id is None:
            resume = move_job("retry", "queued").filter_by(reason=RESTORED)
            retried += db.execute(resume, {"reason": None, "due_at": now()}).rowcount
        if retried:
            db.execute(peers.update(), {"retry_at": None})
            audit.record(db, actor, "retry", job_id, f"{retried} deliveries")
    store.delivery_bell.ring()
    store.job_bell.ring()
    return retried


def cancel(db: sa.Connection, chosen: sa.ColumnElement[bool], reason: str | None = None) -> int:
    """Without a `reason`, each delivery keeps its own."""
    change = {"owner": None} | ({"reason": reason} if reason else {})
    return db.execute(move_delivery("cancel", "cancelled").where(chosen), change).rowcount


def withhold(db: sa.Connection, chosen: sa.ColumnElement[bool]) -> None:
    """Cancels a superseded run's deliveries, so that they can resume if it is corrected back."""
    count_as_delivered(db, chosen)
    cancel(db, chosen, superseded.REASON)


def withhold_superseded(db: sa.Connection, *only: sa.ColumnElement[bool]) -> None:
    """For the results that the first release left waiting under two identities."""
    waiting = sa.select(jobs.c.id).select_from(deliveries.join(results).join(jobs).join(instances))
    waiting = waiting.where(deliveries.c.state.in_(OPEN_DELIVERIES), superseded.is_superseded())
    for job_id in db.scalars(waiting.where(*only).distinct()).all():
        withhold(db, of_job(job_id))


def is_withheld() -> sa.ColumnElement[bool]:
    return (deliveries.c.state + "" == "cancelled") & (deliveries.c.reason == superseded.REASON)


def is_owed() -> sa.ColumnElement[bool]:
    return (deliveries.c.state + "").in_(OPEN_DELIVERIES) | is_withheld()


def count_as_delivered(db: sa.Connection, chosen: sa.ColumnElement[bool]) -> None:
    """The peer has these, and there will be no object to send again if it does not commit."""
    stored = move_delivery("commit", "delivered").where(chosen)
    db.execute(stored, {"owner": None, "reason": "Corrected before the peer committed."})


def detailed() -> sa.Select[Any]:
    about = [column for column in results.c if column.name != "id"]
    joined = deliveries.join(results).join(jobs)
    return sa.select(deliveries, *about, jobs.c.folder).select_from(joined)


def objects_of(job_id: int) -> sa.Select[Any]:
    """The job's result objects, in the order in which they were made."""
    return _standing(job_id).where(results.c.file_name != UNMADE)


def kinds_by_peer(found: Iterable[Row]) -> dict[str, list[str]]:
    kinds: dict[str, list[str]] = {}
    for delivery in found:
        kinds.setdefault(delivery.peer, []).append(delivery.kind)
    return kinds


def kinds_made(db: sa.Connection, job: Row) -> set[str]:
    return {result.kind for result in db.execute(objects_of(job.id))}.union(job.kinds_made or ())


@cache
def is_unmade() -> sa.ColumnElement[bool]:
    """Whether the enclosing query's delivery waits for its object to be rendered."""
    stand_in = results.alias()
    ids = sa.select(stand_in.c.id).where(stand_in.c.sop_instance_uid == UNMADE)
    return deliveries.c.result_id.in_(ids)


def exists_for_job(*states: str) -> sa.Exists:
    """Whether the enclosing query's job has a delivery: in one of these states, if any is given."""
    any_state = sa.exists().where(
        results.c.job_id == jobs.c.id, deliveries.c.result_id == results.c.id
    )
    # As an expression the state cannot tempt the planner away from the index by job.
    return any_state.where((deliveries.c.state + "").in_(states)) if states else any_state


def of_job(job_id: int) -> sa.ColumnElement[bool]:
    return deliveries.c.result_id.in_(sa.select(results.c.id).filter_by(job_id=job_id))


def _is_of(kinds: Collection[str]) -> sa.Exists:
    result = results.alias()
    return sa.exists().where(result.c.id == deliveries.c.result_id, result.c.kind.in_(kinds))


def _standing(job_id: int) -> sa.Select[Any]:
    return sa.select(results).filter_by(job_id=job_id, withdrawn_at=None).order_by(results.c.id)


@cache
def is_in_doubt() -> sa.ColumnElement[bool]:
    """Whether a copy that may correct the run of the enclosing query's delivery awaits a worker."""
    copy, its_job, run, job, result = (x.alias() for x in (*[instances, jobs] * 2, results))
    is_waiting = sa.exists().where(
        its_job.c.instance_id == copy.c.id, (its_job.c.state + "").in_(BUSY_JOBS)
    )
    uids = sa.select(copy.c.sop_instance_uid).where(copy.c.is_in_doubt == sa.true(), is_waiting)
    runs = sa.select(run.c.id).where(run.c.sop_instance_uid.in_(uids))
    of_runs = sa.select(job.c.id).where(job.c.instance_id.in_(runs))
    own = sa.select(result.c.id).where(result.c.job_id.in_(of_runs))
    # A study's objects speak of all its runs.
    mate = instances.alias()
    in_studies = mate.c.study_key.in_(runs.with_only_columns(run.c.study_key))
    of_mates = sa.select(job.c.id).where(
        job.c.instance_id.in_(sa.select(mate.c.id).where(in_studies))
    )
    shared = sa.select(result.c.id).where(result.c.job_id.in_(of_mates))
    return deliveries.c.result_id.in_(own.union(shared.where(result.c.kind.startswith(STUDY))))
