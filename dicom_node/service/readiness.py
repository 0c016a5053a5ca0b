"""Whether a run could be stored now, found by trying. Each function gives the reason, or None."""

import tempfile

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from storage.schema import nodes, now
from storage.spool import AREAS, Spool
from storage.store import Store

LOCK_WAIT_S = 3


def why_folder_fails(spool: Spool) -> str | None:
    try:
        for area in ("", *AREAS):
            with tempfile.TemporaryFile(dir=spool.path(area), buffering=0) as file:
                file.write(b"\0")
    except OSError as error:
        return f"the data folder cannot be written: {error.strerror}"
    return None


def why_database_fails(store: Store, name: str) -> str | None:
    """`name` is the node's, whose heartbeat serves as the write."""
    try:
        with store.transaction(durable=False, wait_s=LOCK_WAIT_S) as db:
            db.execute(sa.update(nodes).filter_by(name=name), {"seen_at": now()})
    except (SQLAlchemyError, OSError) as error:
        # Anyone may read the reason, and PostgreSQL's would name its host and user.
        is_locked = "lock" in str(getattr(error, "orig", ""))
        return "the database is locked" if is_locked else "the database cannot be written"
    return None
