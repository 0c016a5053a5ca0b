"""Which studies a backfill has asked for, which are on their way, and which are done.

A study is kept as a hash of its UID, so the record can outlive a patient's erasure, and keeps a
resumed backfill from fetching that patient again.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

import sqlalchemy as sa

from storage.queue import roster
from storage.queue.jobs import BACKGROUND, Order
from storage.schema import Row, backfills, deliveries, jobs, now
from storage.store import Store

EXPECTED_FOR = timedelta(days=1)
"""A PACS may go on sending long after the command that asked it has ended."""


def study_hash(study_uid: str) -> str:
    return hashlib.sha256(study_uid.encode(errors="replace")).hexdigest()[:32]


def order(destinations: Mapping[str, Sequence[str]]) -> Order:
    return Order("backfill", BACKGROUND, destinations)


def asked_before(store: Store, peer: str, recipients: Collection[str]) -> dict[str, bool]:
    """By study hash: whether it arrived whole, with its results ordered for these recipients."""
    columns = (backfills.c[name] for name in ("study_hash", "is_done", "destinations"))
    return {
        study.study_hash: study.is_done and set(recipients) <= study.destinations.keys()
        for study in store.rows(sa.select(*columns).filter_by(peer=peer))
    }


def begin(
    store: Store,
    peer: str,
    study_uid: str,
    destinations: Mapping[str, Sequence[str]],
    by_move: bool,
    peers: roster.Roster | None = None,
) -> None:
    key = {"peer": peer, "study_hash": study_hash(study_uid)}
    fresh: dict[str, object] = {
        "is_done": False,
        "arrived": 0,
        "asked_at": now(),
        "expected_until": now() + EXPECTED_FOR if by_move else None,
    }
    with store.transaction() as db:
        fresh["destinations"] = roster.as_named_now(db, destinations, peers)
        insert = store.insert(backfills).values(key | fresh | {"names_originator": False})
        db.execute(insert.on_conflict_do_update(index_elements=list(key), set_=fresh))


def finish(store: Store, peer: str, study_uid: str) -> None:
    change = {"is_done": True, "expected_until": None}
    with store.transaction() as db:
        db.execute(
            backfills.update().filter_by(peer=peer, study_hash=study_hash(study_uid)), change
        )


def arrived(store: Store, peer: str, study_uid: str) -> int:
    query = sa.select(backfills.c.arrived).filter_by(peer=peer, study_hash=study_hash(study_uid))
    found = store.row(query)
    return found.arrived if found else 0


def is_any_expected(store: Store) -> bool:
    return store.row(sa.select(backfills.c.peer).where(_is_expected())) is not None


def request_for(store: Store, study_uid: str, names_us: bool) -> Row | None:
    """The C-MOVE that an arriving object answers, or None for a live object.

    An object that names this node as its move originator is an answer. Naming one is optional, so
    from a PACS that never has, every object of an expected study is taken for an answer.
    """
    query = sa.select(backfills).filter_by(study_hash=study_hash(study_uid))
    if not names_us:
        other = backfills.alias()
        would_name = sa.exists().where(other.c.peer == backfills.c.peer, other.c.names_originator)
        query = query.where(_is_expected(), ~would_name)
    return store.row(query.order_by(backfills.c.asked_at.desc()))


def count_arrival(store: Store, request: Row, names_us: bool) -> None:
    change = {"arrived": backfills.c.arrived + 1} | ({"names_originator": True} if names_us else {})
    study = backfills.update().filter_by(peer=request.peer, study_hash=request.study_hash)
    with store.transaction(durable=False) as db:
        db.execute(study.values(change))


def unfinished_jobs(store: Store) -> int:
    """Live jobs count too, so that a busy node is left in peace."""
    return store.rows(sa.select(sa.func.count()).where(jobs.c.state.in_(("queued", "running"))))[0][
        0
    ]


def unsent_results(store: Store) -> int:
    waiting = (deliveries.c.state == "pending") & (deliveries.c.priority == BACKGROUND)
    return store.rows(sa.select(sa.func.count()).where(waiting))[0][0]


def _is_expected() -> sa.ColumnElement[bool]:
    return backfills.c.expected_until > now()
