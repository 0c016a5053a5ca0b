"""How each peer last answered, and when to try it again."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from storage.schema import now, peers
from storage.store import Store


def back_off_s(failures: int, longest_s: float) -> float:
    """1, 2, 4... seconds up to a ceiling. There is no last try."""
    return min(longest_s, 2.0 ** min(failures - 1, 30))


def reached(store: Store, name: str) -> None:
    with store.transaction(durable=False) as db:
        well = {"failures": 0, "problem": None, "retry_at": None, "reached_at": now()}
        db.execute(_set(store, name, well))
    store.delivery_bell.ring()


def unreachable(store: Store, name: str, problem: str, longest_wait_s: float) -> None:
    with store.transaction(durable=False) as db:
        failures = (db.scalar(sa.select(peers.c.failures).filter_by(name=name)) or 0) + 1
        retry_at = now() + timedelta(seconds=back_off_s(failures, longest_wait_s))
        down = {"failures": failures, "problem": problem, "retry_at": retry_at}
        db.execute(_set(store, name, down))


def end_back_off(store: Store) -> None:
    with store.transaction() as db:
        db.execute(peers.update(), {"retry_at": None})
    store.delivery_bell.ring()


def _set(store: Store, name: str, values: dict[str, Any]) -> sa.Insert:
    insert = store.insert(peers).values(values | {"name": name})
    return insert.on_conflict_do_update(index_elements=["name"], set_=values)
