"""After the clock has been set back, what was due soon lies far ahead. This brings it near."""

from datetime import timedelta

import sqlalchemy as sa

from storage.queue.backfills import EXPECTED_FOR
from storage.queue.nodes import LEASE
from storage.queue.states import WAITING_DELIVERIES
from storage.schema import backfills, deliveries, jobs, nodes, now, peers
from storage.store import Store

LEEWAY = timedelta(minutes=1)
"""For machines whose clocks differ, and for the short waits that have no setting."""


def catch_up(store: Store, longest_wait_s: float, commitment_wait_s: float) -> int:
    """Finds the times that are further off than any wait could have put them; returns how many."""
    at, none = now(), timedelta(0)
    longest = timedelta(seconds=longest_wait_s)
    longest_to_commit = max(longest, timedelta(seconds=commitment_wait_s))
    is_leased = deliveries.c.owner.is_not(None)
    # The column, its rows, the longest wait that they can have, and their new wait.
    times = (
        (jobs.c.due_at, jobs.c.state == "queued", none, none),
        (jobs.c.due_at, jobs.c.state == "running", LEASE, LEASE),
        (deliveries.c.due_at, deliveries.c.state.in_(WAITING_DELIVERIES) & is_leased, LEASE, LEASE),
        (deliveries.c.due_at, (deliveries.c.state == "pending") & ~is_leased, longest, none),
        (deliveries.c.due_at, deliveries.c.state == "uncommitted", longest_to_commit + LEASE, none),
        (peers.c.retry_at, sa.true(), longest, none),
        (nodes.c.seen_at, sa.true(), none, none),
        (backfills.c.expected_until, sa.true(), EXPECTED_FOR, EXPECTED_FOR),
    )
    changed = 0
    for column, rows, most, wait in times:
        is_far = rows & (column > at + most + LEEWAY)
        if store.row(sa.select(column).where(is_far)):
            with store.transaction() as db:
                update = column.table.update().where(is_far).values({column: at + wait})
                changed += db.execute(update).rowcount
    if changed:
        store.job_bell.ring()
        store.delivery_bell.ring()
    return changed
