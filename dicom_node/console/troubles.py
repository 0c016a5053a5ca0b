"""What the overview calls to an administrator's attention."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from storage.records import history
from storage.retention import MADE_ROOM
from storage.schema import Row, audit, deliveries, jobs, now, results
from storage.store import Store

LATELY = timedelta(days=1)
RECENT_ENTRIES = 20_000
"""More than a day's audit trail, whose whole length a search by action would read."""


@dataclass(frozen=True)
class Troubles:
    shown: list[tuple[Row, str | None]]
    """The latest jobs of each kind, with their reasons."""
    count: int
    made_room: list[Row]
    """The times that retention has lately removed runs early, newest first."""


def troubles(store: Store, each: int) -> Troubles:
    since = now() - LATELY
    refused = sa.select(results.c.job_id).join(deliveries).where(deliveries.c.state == "failed")
    shown, count = [], 0
    for kind in (
        jobs.c.state == "held",
        jobs.c.id.in_(refused),
        # Nothing can be done about most failed jobs, so they leave the overview after a day.
        (jobs.c.state == "failed") & (jobs.c.finished_at > since),
    ):
        latest = store.rows(history.job_rows().where(kind).order_by(jobs.c.id.desc()).limit(each))
        shown += [(job, _reason(store, job)) for job in latest]
        count += store.rows(sa.select(sa.func.count()).select_from(jobs).where(kind))[0][0]
    newest = sa.select(sa.func.max(audit.c.id)).scalar_subquery()
    made_room = store.rows(
        sa.select(audit)
        .where(audit.c.id > newest - RECENT_ENTRIES, audit.c.action == MADE_ROOM)
        .where(audit.c.at > since)
        .order_by(audit.c.id.desc())
    )
    return Troubles(shown, count, made_room)


def _reason(store: Store, job: Row) -> str | None:
    if not job.delivery_failed:
        return job.reason
    failed = (x for x in history.job_detail(store, job.id).deliveries if x.state == "failed")
    return "; ".join(dict.fromkeys(f"{delivery.peer}: {delivery.reason}" for delivery in failed))
