"""Objects that a peer waits for, and that a worker has yet to make from the job's record.

Each such kind has a stand-in among the job's results, with ordinary pending deliveries. So it is
leased, counted, retried, dismissed and kept from retention as any other object is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from storage.queue import outbox
from storage.queue.nodes import LEASE
from storage.queue.states import STUDY
from storage.schema import UNMADE, Row, deliveries, instances, jobs, now, results
from storage.store import Store


@dataclass(frozen=True)
class Rendering:
    job: Row
    deliveries: list[Row]

    @property
    def kinds(self) -> set[Any]:
        return {delivery.kind for delivery in self.deliveries}


def claim(store: Store, owner: str) -> Rendering | None:
    """Leases all that is wanted of one job, unless a more urgent analysis is waiting."""
    # As an expression the state cannot tempt the planner away from the few stand-ins.
    is_due = outbox.is_unmade() & (deliveries.c.state + "" == "pending")
    is_due &= deliveries.c.due_at <= now()
    stand_in = results.alias()
    is_due &= ~sa.exists().where(stand_in.c.id == deliveries.c.result_id, stand_in.c.kind == STUDY)
    is_outranked = sa.exists().where(
        jobs.c.state == "queued", jobs.c.priority < deliveries.c.priority, jobs.c.due_at <= now()
    )
    first = store.row(
        sa.select(results.c.job_id)
        .join(deliveries)
        .where(is_due, ~is_outranked)
        .order_by(deliveries.c.priority, deliveries.c.id)
    )
    if first is None:
        return None
    with store.transaction(durable=False) as db:
        job = db.execute(_locked_job(first.job_id)).first()
        lease = deliveries.update().where(is_due, outbox.of_job(first.job_id))
        lease = lease.values(owner=owner, due_at=now() + LEASE)
        ids = db.scalars(lease.returning(deliveries.c.id)).all()
        leased = db.execute(outbox.detailed().where(deliveries.c.id.in_(ids))).all()
    return Rendering(job, list(leased)) if job and leased else None


def key_images(store: Store, rendering: Rendering) -> list[Row]:
    """Those that a segmentation is to refer to. With none, new ones are made.

    After a corrected name, a peer that had the key images gets no second set.
    """
    query = sa.select(results).filter_by(job_id=rendering.job.id, kind="key_image")
    made = store.rows(query.where(results.c.file_name != UNMADE).order_by(results.c.id))
    if "key_image" in rendering.kinds:
        return []
    return [image for image in made if image.withdrawn_at == made[-1].withdrawn_at]


def finish(
    store: Store, rendering: Rendering, made: Sequence[Mapping[str, str]], partial: Path
) -> bool:
    """Adds the objects to the job's folder, and puts them in place of their stand-ins.

    False if they are not wanted any more, or another worker was first: a kind is made only once.
    """
    job_id, kinds = rendering.job.id, rendering.kinds | {result["kind"] for result in made}
    stand_ins = (results.c.job_id == job_id) & (results.c.sop_instance_uid == UNMADE)
    stand_ins &= results.c.kind.in_(kinds)
    with store.transaction() as db:
        job = db.execute(_locked_job(job_id)).first()
        if job is None or job.folder is None or kinds & outbox.kinds_made(db, job):
            return False
        if job.file != rendering.job.file:
            # The run was corrected meanwhile.
            return False
        # A crash before the commit leaves files that no row names, and the next try replaces them.
        store.spool.add(partial, job.folder)
        waiting = outbox.detailed().where(stand_ins, outbox.is_owed())
        wanted = outbox.kinds_by_peer(db.execute(waiting))
        db.execute(results.delete().where(stand_ins))
        for result in made:
            db.execute(results.insert(), {**result, "job_id": job_id})
        all_kinds = sorted(kinds.union(job.kinds_made or ()))
        db.execute(jobs.update().filter_by(id=job_id), {"kinds_made": all_kinds})
        outbox.enqueue(db, job_id, wanted, job.priority)
    store.delivery_bell.ring()
    return True


def give_up(store: Store, rendering: Rendering, reason: str, max_attempts: int = 1) -> str:
    """Ends a try that crashed or hung, and returns the deliveries' new state."""
    attempts = 1 + min(delivery.attempts for delivery in rendering.deliveries)
    verdict: outbox.Verdict = "failed" if attempts >= max_attempts else "pending"
    for delivery in rendering.deliveries:
        outbox.settle(store, delivery, verdict, reason, attempts**2)
    return verdict


def put_back(
    store: Store, rendering: Rendering, reason: str | None = None, wait_s: float = 0
) -> None:
    """Ends a try that stopped through no fault of the run's."""
    ids = [delivery.id for delivery in rendering.deliveries]
    change = {"owner": None, "reason": reason, "due_at": now() + timedelta(seconds=wait_s)}
    with store.transaction() as db:
        still_wanted = deliveries.update().filter_by(state="pending")
        db.execute(still_wanted.where(deliveries.c.id.in_(ids)), change)


def _locked_job(job_id: int) -> sa.Executable:
    with_file = sa.select(jobs, instances.c.file).join(instances)
    return with_file.where(jobs.c.id == job_id).with_for_update(of=jobs)
