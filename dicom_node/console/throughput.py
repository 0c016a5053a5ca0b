"""How much the workers finished lately, and how fast. Both queries stay within an index."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

import sqlalchemy as sa

from storage.schema import jobs, now
from storage.store import Store

HOURS = 24
TIMED_JOBS = 100


@dataclass(frozen=True)
class Throughput:
    by_hour: list[tuple[datetime, int]]
    """The start of each hour, and the jobs that ended in it. The last is the present hour."""
    median_s: float | None
    """From arrival to result, over the latest jobs."""


def throughput(store: Store) -> Throughput:
    this_hour = now().astimezone().replace(minute=0, second=0, microsecond=0)
    edges = [this_hour + timedelta(hours=hours) for hours in range(1 - HOURS, 2)]
    ended = jobs.c.finished_at
    counts = (
        sa.select(sa.func.count()).where(ended >= start, ended < end).scalar_subquery()
        for start, end in pairwise(edges)
    )
    latest = store.rows(
        sa.select(jobs.c.created_at, ended)
        .where(ended >= edges[0], jobs.c.started_at.is_not(None))
        .order_by(ended.desc())
        .limit(TIMED_JOBS)
    )
    seconds = [(finished - created).total_seconds() for created, finished in latest]
    by_hour = list(zip(edges, store.rows(sa.select(*counts))[0], strict=False))
    return Throughput(by_hour, median(seconds) if seconds else None)
