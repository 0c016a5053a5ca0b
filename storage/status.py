"""The store at a glance. `status` reads only open work, so its cost does not grow with history."""

import shutil
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from storage import schema
from storage.queue import nodes
from storage.queue.states import OPEN_DELIVERIES, OPEN_JOBS
from storage.schema import Row, deliveries, jobs
from storage.store import Store


@dataclass(frozen=True)
class PeerStatus:
    pending: int = 0
    uncommitted: int = 0
    failed: int = 0
    problem: str | None = None
    retry_at: datetime | None = None
    reached_at: datetime | None = None


@dataclass(frozen=True)
class Status:
    jobs: dict[str, int]
    """How many are queued, running and held now."""
    oldest_queued_at: datetime | None
    totals: dict[str, int]
    """Counts since the store was made, which only ever rise."""
    peers: dict[str, PeerStatus]
    nodes: list[Row]
    disk_free_bytes: int
    disk_total_bytes: int


def status(store: Store) -> Status:
    open_jobs = store.rows(
        sa.select(jobs.c.state, sa.func.count(), sa.func.min(jobs.c.created_at))
        .where(jobs.c.state.in_(OPEN_JOBS))
        .group_by(jobs.c.state)
    )
    known = {
        peer.name: {key: getattr(peer, key) for key in ("problem", "retry_at", "reached_at")}
        for peer in store.rows(sa.select(schema.peers))
    }
    for state, peer, count in store.rows(
        sa.select(deliveries.c.state, deliveries.c.peer, sa.func.count())
        .where(deliveries.c.state.in_(OPEN_DELIVERIES))
        .group_by(deliveries.c.state, deliveries.c.peer)
    ):
        known.setdefault(peer, {})[state] = count
    disk = shutil.disk_usage(store.spool.root)
    return Status(
        jobs=dict.fromkeys(OPEN_JOBS, 0) | {state: count for state, count, _ in open_jobs},
        oldest_queued_at=next((at for state, _, at in open_jobs if state == "queued"), None),
        totals={total.name: total.value for total in store.rows(sa.select(schema.totals))},
        peers={name: PeerStatus(**figures) for name, figures in known.items()},
        nodes=nodes.alive(store),
        disk_free_bytes=disk.free,
        disk_total_bytes=disk.total,
    )
