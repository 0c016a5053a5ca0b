"""Which machine each peer's name stands for, so that results follow the peer and not its name.

A configured peer is one that the store knows if it has, in this order:

1. its title and its place, under whatever name;
2. its name and either of those, and has not been removed in between.

A peer that is removed keeps its results. It keeps its name too, until another peer takes that.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import sqlalchemy as sa

from storage import audit
from storage.queue.states import OPEN_DELIVERIES
from storage.schema import Row, backfills, deliveries, jobs, now, peers
from storage.store import Store


class Address(NamedTuple):
    title: str
    """The AE title, or a URL's path."""
    place: str
    """The host and port."""


Roster = Mapping[str, Address]
Destinations = Mapping[str, Sequence[str]]


def recorded(store: Store) -> dict[str, Address]:
    listed = sa.select(peers).where(peers.c.removed_at.is_(None), peers.c.place.is_not(None))
    return {peer.name: _address(peer) for peer in store.rows(listed)}


def needs_renaming(store: Store, roster: Roster) -> bool:
    return bool(_renamings(store.rows(sa.select(peers)), roster, {}))


def follow(store: Store, roster: Roster, actor: str, edited: Mapping[str, str] = {}) -> None:
    """Records the roster. `edited` has the new names of peers known to be the same, by the old."""
    with store.transaction() as db:
        if not store.is_sqlite:
            # It waits for every node that is taking in a run under the old names.
            db.exec_driver_sql("LOCK TABLE peers IN EXCLUSIVE MODE")
        waited_for = sa.select(deliveries.c.peer).where(deliveries.c.state.in_(OPEN_DELIVERIES))
        for name in db.scalars(waited_for.except_(sa.select(peers.c.name))).all():
            db.execute(peers.insert(), {"name": name, "failures": 0})
        renamings = _renamings(db.execute(sa.select(peers)).all(), roster, edited)
        # By way of names that no peer can have, since two may swap theirs.
        for step in (
            {old: f"\t{new}" for old, new in renamings.items()},
            {f"\t{new}": new for new in renamings.values()},
        ):
            for old, new in step.items():
                _rename(db, old, new)
        for old, new in renamings.items():
            audit.record(db, actor, "peer renamed", detail=f"{old} to {new}")
        gone = peers.update().where(peers.c.name.not_in(roster), peers.c.removed_at.is_(None))
        db.execute(gone, {"removed_at": now()})
        for name, address in roster.items():
            known = address._asdict() | {"removed_at": None}
            insert = store.insert(peers).values(known | {"name": name, "failures": 0})
            db.execute(insert.on_conflict_do_update(index_elements=["name"], set_=known))
    store.delivery_bell.ring()


def as_named_now(
    db: sa.Connection, destinations: Destinations, roster: Roster | None
) -> Destinations:
    """For an order that was made by a configuration which may have been replaced since."""
    if not (destinations and roster):
        return destinations
    known = db.execute(sa.select(peers).with_for_update(read=True, key_share=True)).all()
    names = {new: old for old, new in _pairs(known, roster, {}).items()}
    return {names.get(name, name): kinds for name, kinds in destinations.items()}


def is_elsewhere(name: str, address: Address) -> sa.Exists:
    """Whether the name has come to stand for another address than a sender's configuration has."""
    differs = (peers.c.title != address.title) | (peers.c.place != address.place)
    return sa.exists().where(peers.c.name == name, differs | peers.c.removed_at.is_not(None))


def removed_names() -> sa.Select[tuple[str]]:
    return sa.select(peers.c.name).where(peers.c.removed_at.is_not(None))


def rewrite_destinations(
    db: sa.Connection, table: sa.Table, old: str, new: str | None, *only: sa.ColumnElement[bool]
) -> None:
    """In jobs or backfills. Without a `new` name, the peer is taken out."""
    keys = table.primary_key.columns
    may_have = sa.cast(table.c.destinations, sa.Text).contains(json.dumps(old), autoescape=True)
    changes = [
        {f"its_{key.name}": row._mapping[key] for key in keys}
        | {"destinations": _renamed(row.destinations, old, new)}
        for row in db.execute(sa.select(*keys, table.c.destinations).where(may_have, *only))
    ]
    if changes:
        chosen = (key == sa.bindparam(f"its_{key.name}") for key in keys)
        db.execute(table.update().where(*chosen), changes)


def _renamed(destinations: Destinations, old: str, new: str | None) -> Destinations:
    named = ((new if name == old else name, kinds) for name, kinds in destinations.items())
    return {name: kinds for name, kinds in named if name}


def _renamings(known: Sequence[Row], roster: Roster, edited: Mapping[str, str]) -> dict[str, str]:
    names = _pairs(known, roster, edited)
    taken = {*roster, *(peer.name for peer in known)}
    for peer in known:
        if peer.name in roster and peer.name not in names and not _is_unplaced(peer):
            names[peer.name] = _unused_name(peer.name, taken)
    return {old: new for old, new in names.items() if old != new}


def _pairs(known: Sequence[Row], roster: Roster, edited: Mapping[str, str]) -> dict[str, str]:
    """The roster's name for each known peer that it lists, by the peer's name in the store."""
    tests: tuple[Callable[[Row, str, Address], bool], ...] = (
        lambda peer, name, _: edited.get(peer.name) == name,
        lambda peer, name, at: (peer.name, _address(peer)) == (name, at),
        lambda peer, _, at: _address(peer) == at,
        lambda peer, name, at: (
            (peer.name, peer.removed_at) == (name, None)
            and (peer.title == at.title or peer.place == at.place)
        ),
    )
    pairs: dict[str, str] = {}
    for is_same in tests:
        for peer in sorted(known, key=lambda peer: (peer.removed_at is not None, peer.name)):
            for name, address in roster.items():
                is_free = peer.name not in pairs and name not in pairs.values()
                if is_free and is_same(peer, name, address):
                    pairs[peer.name] = name
    return pairs


def _is_unplaced(peer: Row) -> bool:
    """Known by name alone: from an earlier release, or from a command before the node's reload."""
    return peer.place is None and peer.removed_at is None


def _address(peer: Row) -> Address:
    return Address(peer.title, peer.place)


def _unused_name(name: str, taken: Collection[str]) -> str:
    names = (f"{name} (removed{f' {number}' * (number > 1)})" for number in count(1))
    return next(name for name in names if name not in taken)


def _rename(db: sa.Connection, old: str, new: str) -> None:
    """What a command has already entered under the new name gives way."""
    for column, key in (
        (deliveries.c.peer, deliveries.c.result_id),
        (backfills.c.peer, backfills.c.study_hash),
    ):
        table = column.table
        db.execute(
            table.delete().where(column == new, key.in_(sa.select(key).where(column == old)))
        )
        db.execute(table.update().where(column == old).values(peer=new))
    db.execute(peers.delete().filter_by(name=new))
    db.execute(peers.update().filter_by(name=old).values(name=new))
    for table in (jobs, backfills):
        rewrite_destinations(db, table, old, new)
