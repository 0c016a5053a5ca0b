"""PostgreSQL, through which several machines share one queue and one data folder."""

import time
import uuid
from typing import Any

import sqlalchemy as sa

from storage.errors import StorageError
from storage.schema import data_folder, metadata
from storage.spool import Spool, sync

MARK_FILE = "database-mark"
# Without these, a server that vanishes holds every caller for a quarter of an hour.
_CONNECTION = {
    "application_name": "angionode",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "tcp_user_timeout": "20000",
}
# A node that freezes in a transaction must not keep its locks from the others.
_SESSION = "SET idle_in_transaction_session_timeout = '20s'"
SCRUB_WAIT_S = 5
"""For another program's transaction. While a rewrite waits for a table, every node waits too."""
_LOCK_NOT_AVAILABLE = "55P03"
# A rewrite copies the deleted rows that any of these transactions could still see.
_OLDER_TRANSACTIONS = sa.text(
    """SELECT count(*) FROM pg_stat_activity WHERE age(backend_xid) > age(CAST(:mark AS xid))
    OR datname = current_database() AND age(backend_xmin) >= age(CAST(:mark AS xid))"""
)
# Only writing a row anew, as a restore does, changes its table's OID or its transaction's number.
# Either alone may come out the same again on a fresh server. Vacuums and pg_upgrade keep both.
_ORIGIN = sa.literal_column("tableoid || '/' || xmin", sa.Text)
_ADOPT = data_folder.update().values(
    origin=sa.literal_column("tableoid || '/' || mod(txid_current(), 4294967296)")
)


def create_engine(url: str) -> sa.Engine:
    """No message quotes the URL, nor a part of it that could be a misplaced password."""
    try:
        address = sa.make_url(url.strip())
    except (sa.exc.ArgumentError, ValueError):
        address = None
    if (
        address is None
        or address.get_backend_name() not in ("postgresql", "postgres")
        or "@" in f"{address.host}{address.database}"
        or (url.count("@") > 1 and address.password)
    ):
        raise StorageError(
            "database_url: write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with %40 for any other @ and %25 for %"
        )
    address = address.set(drivername="postgresql+psycopg", query=_CONNECTION | dict(address.query))
    try:
        engine = sa.create_engine(address, hide_parameters=True, pool_pre_ping=True)
    except ImportError:
        raise StorageError(
            "database_url: PostgreSQL needs its driver: pip install 'angionode[postgres]'"
        ) from None
    sa.event.listen(engine, "connect", _prepare)
    return engine


def tie_to_folder(db: sa.Connection, spool: Spool) -> None:
    """Checks that this is the folder of every other process on this database.

    With a folder of its own, a process would fail the others' jobs. With another database's
    folder, its housekeeping would take that one's runs for orphans.
    """
    file = spool.path(MARK_FILE)
    mark = db.scalar(sa.select(data_folder.c.mark))
    if mark is None:
        db.exec_driver_sql("LOCK TABLE data_folder")
        mark = db.scalar(sa.select(data_folder.c.mark))
    if mark is None and not file.exists():
        mark = uuid.uuid4().hex
        db.execute(data_folder.insert(), {"mark": mark})
        file.write_text(mark)
        sync(file)
        sync(spool.root)
    if mark is None:
        raise StorageError(_of_another(spool))
    if not file.exists() or file.read_text().strip() != mark:
        raise StorageError(
            f"{spool.root} is not the data folder of this database. Give every node and worker "
            f"the same shared folder. If that is lost for good, write {mark} into {file}."
        )
    db.execute(_ADOPT.where(data_folder.c.origin.is_(None)))


def adopt_if_restored(db: sa.Connection) -> bool:
    """True for the one transaction that first finds the database to have come from a dump."""
    is_copied = data_folder.c.origin != _ORIGIN
    found = db.execute(sa.select(is_copied)).first()
    if found and not found[0]:
        return False
    # A restore adds these last, once the rows are in.
    keys = sa.inspect(db).get_multi_foreign_keys()
    children = [table.name for table in metadata.tables.values() if table.foreign_keys]
    if not found or not all(keys.get((None, name)) for name in children):
        raise StorageError("The database is being restored. Let that finish, or restore it again.")
    return bool(db.execute(_ADOPT.where(is_copied)).rowcount)


def scrub(engine: sa.Engine) -> bool:
    """Rewrites each table and its indexes. False if another program's transaction is in the way.

    A plain vacuum would only mark the room of deleted rows as free, and leave their bytes.
    """
    deadline = time.monotonic() + SCRUB_WAIT_S
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        mark = db.exec_driver_sql("SELECT mod(txid_current(), 4294967296)::text").scalar()
        while db.scalar(_OLDER_TRANSACTIONS, {"mark": mark}):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        # Its setting must not return to the pool.
        db.detach()
        db.exec_driver_sql(f"SET lock_timeout = {1000 * SCRUB_WAIT_S:.0f}")
        try:
            # The planner's statistics quote a sample of names and IDs, so they are taken anew.
            db.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(metadata.tables)}")
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
                return False
            raise
    return True


def refuse_shared_folder(spool: Spool) -> None:
    if spool.path(MARK_FILE).exists():
        raise StorageError(_of_another(spool))


def _of_another(spool: Spool) -> str:
    return (
        f"{spool.root} belongs to another database, in PostgreSQL. "
        "Correct database_url, or choose an empty data_dir."
    )


def _prepare(connection: Any, _record: object) -> None:
    connection.execute(_SESSION)
    connection.commit()
