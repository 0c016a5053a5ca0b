"""The processes that work on this store: their heartbeats, leases and requests to reload."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from storage.queue.states import OPEN_DELIVERIES
from storage.schema import Row, deliveries, jobs, nodes, now
from storage.store import Store

LEASE = timedelta(seconds=30)
HEARTBEAT_S = 5.0


def beat(store: Store, name: str, details: dict[str, Any]) -> None:
    """Says that the node is alive, and renews its leases."""
    alive = {"seen_at": now(), "details": details}
    lease = {"due_at": now() + LEASE}
    with store.transaction(durable=False) as db:
        if not db.execute(nodes.update().filter_by(name=name), alive).rowcount:
            first = {"name": name, "started_at": now(), "reload_wanted": False}
            db.execute(nodes.insert(), alive | first)
        db.execute(jobs.update().filter_by(state="running", owner=name), lease)
        sending = deliveries.c.state.in_(OPEN_DELIVERIES) & (deliveries.c.owner == name)
        db.execute(deliveries.update().where(sending), lease)


def leave(store: Store, name: str) -> None:
    with store.transaction() as db:
        db.execute(nodes.delete().where((nodes.c.name == name) | ~_is_alive()))


def alive(store: Store) -> list[Row]:
    return store.rows(sa.select(nodes).where(_is_alive()).order_by(nodes.c.name))


def ask_to_reload(store: Store) -> None:
    with store.transaction() as db:
        db.execute(nodes.update(), {"reload_wanted": True})


def is_asked_to_reload(store: Store, name: str) -> bool:
    return store.row(sa.select(nodes.c.name).filter_by(name=name, reload_wanted=True)) is not None


def answer_reload(store: Store, name: str, problem: str | None) -> None:
    with store.transaction() as db:
        answer = {"reload_wanted": False, "reload_problem": problem}
        db.execute(nodes.update().filter_by(name=name), answer)


def _is_alive() -> sa.ColumnElement[bool]:
    return nodes.c.seen_at > now() - LEASE
