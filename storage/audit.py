"""Who did what, and the running totals. Both name jobs by number and hold no patient data."""

from datetime import timedelta

import sqlalchemy as sa

from storage.schema import audit, now, totals
from storage.store import Store

QUIET = timedelta(minutes=10)


def record(
    db: sa.Connection, actor: str, action: str, job_id: int | None = None, detail: str = ""
) -> None:
    entry = {"at": now(), "actor": actor, "action": action, "job_id": job_id, "detail": detail}
    db.execute(audit.insert(), entry)


def count(db: sa.Connection, name: str) -> None:
    db.execute(totals.update().where(totals.c.name == name).values(value=totals.c.value + 1))


def note(
    store: Store, actor: str, action: str, job_id: int | None = None, detail: str = ""
) -> None:
    """Records something that changes nothing else in the database."""
    with store.transaction() as db:
        record(db, actor, action, job_id, detail)


def note_refusal(store: Store, actor: str, action: str, detail: str) -> None:
    """Counts each one, but does not let a sender that tries every second fill the trail."""
    latest = sa.select(audit).order_by(audit.c.id.desc()).limit(100).subquery()
    alike = sa.select(latest).filter_by(actor=actor, action=action, detail=detail)
    with store.transaction(durable=False) as db:
        if db.execute(alike.where(latest.c.at > now() - QUIET)).first() is None:
            record(db, actor, action, detail=detail)
        count(db, action)
