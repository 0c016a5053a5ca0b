"""Removing files: by age, by disk use, and orphans.

Rows change first and files go second, so a crash in between leaves only orphans.
"""

import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from storage import audit
from storage.queue import outbox
from storage.queue.jobs import BACKGROUND
from storage.queue.states import OPEN_DELIVERIES, OPEN_JOBS
from storage.schema import Row, instances, jobs, now
from storage.spool import remove
from storage.store import Store

ORPHAN_AGE = timedelta(hours=1)
MADE_ROOM = "made room"
"""The audit trail's action for runs that a full disk cost before their time."""
NOT_KEPT = {"file": None, "kept_at": None}


def apply_retention(
    store: Store, keep: timedelta, free_bytes: int = 0, max_bytes: int | None = None
) -> int:
    """Removes runs, oldest first, while they are too old or the disk too full; returns how many.

    A run stays while any job of it is unfinished or any result undelivered. Results that were
    never meant for a peer exist nowhere else, so they outlive their run.
    """
    held_bytes = stored_bytes(store) if max_bytes else 0
    removed, early = 0, []
    _redate_the_future(store)
    for run in _oldest_first(store):
        over_quota = max_bytes is not None and held_bytes > max_bytes
        is_young = run.kept_at > now() - keep
        if is_young and not over_quota and store.spool.free_bytes() >= free_bytes:
            break
        if _remove_run(store, run.id):
            held_bytes -= run.size_bytes
            removed += 1
            if is_young and not over_quota:
                early.append(run.kept_at)
    if removed:
        audit.note(store, "housekeeping", "retention", detail=f"removed {removed} runs")
    if early:
        age_h = (now() - max(early)) / timedelta(hours=1)
        detail = f"removed {len(early)} finished runs early, the youngest {age_h:.1f} hours old"
        audit.note(store, "housekeeping", MADE_ROOM, detail=detail)
    return removed


def remove_backfilled(store: Store, free_bytes: int, max_bytes: int | None = None) -> None:
    """Makes room by removing finished runs that only a backfill asked for: the PACS has them."""
    held_bytes = stored_bytes(store) if max_bytes else 0
    is_wanted = sa.exists().where(
        jobs.c.instance_id == instances.c.id, jobs.c.priority < BACKGROUND
    )

    def has_room() -> bool:
        return held_bytes <= (max_bytes or 0) and store.spool.free_bytes() >= free_bytes

    runs = _oldest_first(store, ~is_wanted)
    while not has_room() and (run := next(runs, None)):
        if _remove_run(store, run.id) and max_bytes:
            held_bytes -= run.size_bytes


def stored_bytes(store: Store) -> int:
    total = sa.select(sa.func.sum(instances.c.size_bytes)).where(_has_file())
    return int(store.rows(total)[0][0] or 0)


def sweep_orphans(store: Store, older_than: timedelta = ORPHAN_AGE) -> int:
    """Removes what a crash left in the spool without a row; returns how many."""
    orphans = [name for name in unrecorded(store) if _is_older(store, name, older_than)]
    for name in orphans:
        remove(store.spool.path(name))
    return len(orphans)


def unrecorded(store: Store) -> set[str]:
    """What the spool holds and no row names: orphans, and what is being written now."""
    names = set(store.spool.names())
    known = {row.file for row in store.rows(sa.select(instances.c.file).where(_has_file()))}
    folders = sa.select(jobs.c.folder).where(jobs.c.folder.is_not(None))
    return names - known - {row.folder for row in store.rows(folders)}


def is_needed() -> sa.Exists:
    """Whether the enclosing query's instance has unfinished work or undelivered results."""
    is_open = (jobs.c.state + "").in_(OPEN_JOBS) | outbox.exists_for_job(*OPEN_DELIVERIES)
    return sa.exists().where(jobs.c.instance_id == instances.c.id, is_open)


def is_only_copy() -> sa.ColumnElement[bool]:
    """Whether the enclosing query's job has results that were never meant for a peer."""
    return (jobs.c.state == "analysed") & jobs.c.reported_with.is_(None) & ~outbox.exists_for_job()


def _has_file() -> sa.ColumnElement[bool]:
    return instances.c.file > ""


def _removable() -> sa.Select[Any]:
    columns = (instances.c[name] for name in ("id", "file", "size_bytes", "kept_at"))
    return sa.select(*columns).where(_has_file(), ~is_needed())


def _redate_the_future(store: Store) -> None:
    """A run that came while the clock was ahead would stay until that time comes round."""
    is_ahead = instances.c.kept_at > now()
    if store.row(sa.select(instances.c.id).where(is_ahead)):
        with store.transaction() as db:
            db.execute(instances.update().where(is_ahead), {"kept_at": now()})


def _oldest_first(store: Store, *only: sa.ColumnElement[bool]) -> Iterator[Row]:
    kept_at, key = instances.c.kept_at, instances.c.id
    query = _removable().where(kept_at.is_not(None), *only).order_by(kept_at, key).limit(100)
    runs = store.rows(query)
    while runs:
        yield from runs
        at, last = runs[-1].kept_at, runs[-1].id
        runs = store.rows(query.where(kept_at >= at, (kept_at > at) | (key > last)))


def _remove_run(store: Store, instance_id: int) -> bool:
    with store.transaction() as db:
        db.execute(sa.select(instances.c.id).filter_by(id=instance_id).with_for_update())
        run = db.execute(_removable().where(instances.c.id == instance_id)).first()
        if run is None:
            return False
        spent = (jobs.c.instance_id == instance_id) & ~is_only_copy()
        folders = db.scalars(sa.select(jobs.c.folder).where(spent)).all()
        db.execute(jobs.update().where(spent), {"folder": None})
        db.execute(instances.update().filter_by(id=instance_id), NOT_KEPT)
    for name in filter(None, [run.file, *folders]):
        remove(store.spool.path(name))
    return True


def _is_older(store: Store, name: str, age: timedelta) -> bool:
    """Or dated as far ahead, by a clock that has since been put right."""
    try:
        return abs(time.time() - store.spool.path(name).stat().st_ctime) > age.total_seconds()
    except FileNotFoundError:
        return False
