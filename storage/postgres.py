"""PostgreSQL, through which several machines share one queue and one data folder."""

import uuid
from typing import Any

import sqlalchemy as sa

from storage.errors import StorageError
from storage.schema import data_folder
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
