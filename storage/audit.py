"""Who did what, and the running totals. Both name jobs by number and hold no patient data."""

import sqlalchemy as sa

from storage.schema import audit, now, totals
from storage.store import Store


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
        count(db, action)
