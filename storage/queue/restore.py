"""A restored database sends nothing, and lets no one in, before an administrator says so.

Since the copy was made, its results may have been delivered, corrected or erased, and its accounts,
passwords and tokens withdrawn. A backup of SQLite is set aside when it is written. A dump of
PostgreSQL is another program's work, and is set aside once it has been restored.
"""

import sqlalchemy as sa

from storage import audit, postgres
from storage.queue.moves import move_delivery, move_job
from storage.queue.states import RESTORED
from storage.schema import jobs, tokens, users
from storage.store import Store


def set_aside(db: sa.Connection) -> None:
    is_for_a_peer = sa.cast(jobs.c.destinations, sa.Text) != "{}"
    aside = {"reason": RESTORED, "owner": None}
    db.execute(move_job("restore", "held").where(is_for_a_peer), aside | {"claim": None})
    db.execute(move_delivery("settle", "failed"), aside)
    db.execute(tokens.delete())
    closing = users.update().where(users.c.password_hash.is_not(None)).returning(users.c.login)
    for login in db.scalars(closing, {"password_hash": None}).all():
        audit.record(db, "restore", "account closed", detail=login)


def set_aside_if_restored(store: Store) -> None:
    """Also for a node that is running, as it waits for a lost server and joins its successor."""
    if store.is_sqlite:
        return
    with store.transaction() as db:
        if postgres.adopt_if_restored(db):
            set_aside(db)
            audit.record(db, "restore", "restored", detail="from a dump")
