"""A consistent copy of a store that is in use."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from storage.errors import StorageError
from storage.queue import restore
from storage.retention import NOT_KEPT, is_needed, is_only_copy
from storage.schema import audit, instances, jobs
from storage.spool import create_private, remove, sync
from storage.store import DATABASE_FILE, Store

DAILY = "angionode-????-??-??"


def back_up(store: Store, target: Path) -> None:
    """Writes a data folder that a node can start from.

    It holds the whole database, and the files that no peer has: unfinished runs, and results
    that are undelivered or were never meant for a peer. See `storage.queue.restore` for the rest.
    """
    if not store.is_sqlite:
        raise StorageError("Back up PostgreSQL with pg_dump, and then copy the data folder.")
    if target.exists():
        raise StorageError(f"{target} exists already. Name a new folder.")
    partial = target.with_name(f"{target.name}.partial")
    partial.mkdir(mode=0o700, parents=True)
    try:
        database = create_private(partial / DATABASE_FILE)
        with store.engine.connect() as db:
            db.exec_driver_sql("VACUUM INTO ?", (str(database),))
        with closing(Store(partial)) as copy:
            with copy.transaction() as db:
                restore.set_aside(db)
            copy.forget_old_names()
            for name in _forget_spent_files(copy):
                _copy(store.spool.path(name), copy.spool.path(name))
        for path in partial.rglob("*"):
            sync(path)
        partial.rename(target)
        sync(target.parent)
    finally:
        remove(partial)


def known(store: Store, backup_dir: Path | None) -> list[Path]:
    """The backups that are still where they were written, finished or not."""
    noted = store.rows(sa.select(audit.c.detail).filter_by(action="backup").distinct())
    folders = {Path(row.detail) for row in noted}.union(
        backup_dir.glob(f"{DAILY}*") if backup_dir else ()
    )
    others = {folder.resolve() for folder in folders} - {store.spool.root.resolve()}
    return sorted(folder for folder in others if os.access(folder / DATABASE_FILE, os.F_OK))


def _forget_spent_files(copy: Store) -> list[str]:
    """Marks as removed what the backup leaves out, and returns the names that remain."""
    with copy.transaction() as db:
        db.execute(instances.update().where(~is_needed()), NOT_KEPT)
        spent = sa.select(instances.c.id).where(instances.c.file.is_(None))
        forget = jobs.update().where(jobs.c.instance_id.in_(spent), ~is_only_copy())
        db.execute(forget, {"folder": None})
        names = sa.union(sa.select(instances.c.file), sa.select(jobs.c.folder))
        return list(filter(None, db.scalars(names)))


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(mode=0o700, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target)
    else:
        shutil.copy2(source, target)
