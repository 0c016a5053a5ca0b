"""The store at a glance. `status` reads only open work, so its cost does not grow with history."""

import shutil
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from storage import presence, schema
from storage.queue import nodes, outbox
from storage.queue.states import OPEN_DELIVERIES, OPEN_JOBS, WAITING_DELIVERIES
from storage.schema import deliveries, jobs, now
from storage.store import Store


@dataclass(frozen=True)
class PeerStatus:
    pending: int = 0
    uncommitted: int = 0
    failed: int = 0
    problem: str | None = None
    retry_at: datetime | None = None
    reached_at: datetime | None = None
    waiting_since: datetime | None = None


@dataclass(frozen=True)
class RunningNode:
    name: str
    started_at: datetime
    seen_at: datetime
    details: dict[str, Any]
    reload_wanted: bool
    reload_problem: str | None


@dataclass(frozen=True)
class Status:
    jobs: dict[str, int]
    """How many are queued, running and held now."""
    oldest_queued_at: datetime | None
    totals: dict[str, int]
    """Counts since the store was made, which only ever rise."""
    peers: dict[str, PeerStatus]
    nodes: list[RunningNode]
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
    figures = (
        sa.func.count(),
        sa.func.min(deliveries.c.created_at),
        sa.func.max(deliveries.c.reason).filter(~outbox.is_unmade()),
    )
    for state, name, count, since, reason in store.rows(
        sa.select(deliveries.c.state, deliveries.c.peer, *figures)
        .where(deliveries.c.state.in_(OPEN_DELIVERIES))
        .group_by(deliveries.c.state, deliveries.c.peer)
    ):
        peer = known.setdefault(name, {})
        peer[state] = count
        if state in WAITING_DELIVERIES:
            peer["waiting_since"] = min(since, peer.get("waiting_since", since))
        if state == "pending":
            # A peer that answers echoes is not well while it does not take what it is sent.
            peer["problem"] = peer.get("problem") or reason
    disk = shutil.disk_usage(store.spool.root)
    return Status(
        jobs=dict.fromkeys(OPEN_JOBS, 0) | {state: count for state, count, _ in open_jobs},
        oldest_queued_at=next((at for state, _, at in open_jobs if state == "queued"), None),
        totals={total.name: total.value for total in store.rows(sa.select(schema.totals))},
        peers={name: PeerStatus(**figures) for name, figures in known.items()},
        nodes=running_nodes(store),
        disk_free_bytes=disk.free,
        disk_total_bytes=disk.total,
    )


def running_nodes(store: Store) -> list[RunningNode]:
    """With SQLite all are on this machine, where a lock says more than a heartbeat."""
    running = []
    for node in store.rows(sa.select(schema.nodes).order_by(schema.nodes.c.name)):
        is_beating = node.seen_at > now() - nodes.LEASE
        sign = store.spool.sign_of_life(node.name)
        if presence.is_held(sign) if store.is_sqlite and sign.exists() else is_beating:
            silent = {"problem": "it has stalled, or cannot write to the database"}
            details = node.details | ({} if is_beating else silent)
            running.append(RunningNode(**node._asdict() | {"details": details}))
    return running


def failed_jobs(store: Store) -> int:
    """How many stand failed. The total counts each failure, so a job that is retried twice."""
    return store.rows(sa.select(sa.func.count()).where(jobs.c.state == "failed"))[0][0]
