"""The database and the spool, opened together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from storage import postgres, reserve, search_text
from storage.errors import StorageError
from storage.schema import REVISION, Row
from storage.spool import Spool
from storage.turns import Turns

DATABASE_FILE = "angionode.sqlite3"
WAIT_S = 30
_MIGRATION_LOCK = 0x616E6769


class Bell:
    """Wakes this process's threads when there is work, so that none waits for its next poll."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.rings = 0

    def ring(self) -> None:
        with self._condition:
            self.rings += 1
            self._condition.notify_all()

    def wait(self, seen_rings: int, timeout_s: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self.rings != seen_rings, timeout_s)


class Store:
    """Safe to share between threads. `url` names a PostgreSQL database, in place of SQLite."""

    def __init__(self, data_dir: Path, url: str | None = None) -> None:
        reserve.spend_if_full(data_dir)
        self.spool = Spool(data_dir)
        self.job_bell = Bell()
        self.delivery_bell = Bell()
        self.is_sqlite = not url
        self.engine = postgres.create_engine(url) if url else _sqlite_engine(self.spool)
        self._turns = Turns(data_dir)
        self._migrate()
        if url:
            with self.transaction() as db:
                postgres.tie_to_folder(db, self.spool)

    def close(self) -> None:
        self.engine.dispose()

    def rows(self, query: sa.Executable) -> list[Row]:
        with self.engine.connect() as db:
            return list(db.execute(query))

    def row(self, query: sa.Select[Any]) -> Row | None:
        return next(iter(self.rows(query.limit(1))), None)

    def insert(self, table: sa.Table) -> Any:
        """An insert that takes `on_conflict_do_update`, for rows that two processes may add."""
        return import_module(f"sqlalchemy.dialects.{self.engine.dialect.name}").insert(table)

    @contextmanager
    def transaction(
        self, durable: bool = True, wait_s: float | None = None
    ) -> Iterator[sa.Connection]:
        """On disk when the block ends, and undone if it raises.

        One that is not `durable` spares the wait for the disk. A power cut may then undo it, up
        to the next durable one, so it suits only what is safe to do again. `wait_s` limits the
        wait for a lock.
        """
        if not self.is_sqlite:
            with self.engine.begin() as db:
                if wait_s:
                    db.exec_driver_sql(f"SET LOCAL lock_timeout = {1000 * wait_s:.0f}")
                yield db
            return
        with self._turns.take(wait_s or WAIT_S), self.engine.begin() as db:
            db.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            if wait_s:
                db.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * wait_s:.0f}")
            try:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            finally:
                if wait_s:
                    db.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * WAIT_S}")
            yield db

    def scrub(self) -> None:
        """Rewrites the database's files, so that nothing deleted is left in them."""
        if not (self._scrub_sqlite() if self.is_sqlite else postgres.scrub(self.engine)):
            raise StorageError(
                "The records are deleted, but a program that is using the database keeps their "
                "bytes in its files. The node tries again every hour."
            )

    def forget_old_names(self) -> None:
        """SQLite's search index keeps what a correction or a deletion took out of the rows."""
        if self.is_sqlite:
            with self.transaction() as db:
                db.exec_driver_sql(search_text.REBUILD)

    def _scrub_sqlite(self) -> bool:
        """`secure_delete` misses the old copies that rows leave when they move between pages."""
        self.forget_old_names()
        with self._turns.take(WAIT_S), self.engine.connect() as db:
            db.exec_driver_sql("VACUUM")
            return not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    def _migrate(self) -> None:
        with self.engine.connect() as db:
            if _revision(db) == REVISION:
                return
        # Alembic takes longer to import than most commands take to run.
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        with self.transaction() as db:
            if not self.is_sqlite:
                db.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if _revision(db) is None and any(self.spool.names()):
                # Housekeeping would take every file for an orphan.
                raise StorageError(
                    f"{self.spool.root} holds runs, but the database is empty. Restore the "
                    "database, correct database_url, or choose an empty data_dir."
                )
            config = Config(attributes={"connection": db, "spool": self.spool})
            config.set_main_option("script_location", "storage:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise StorageError(
                    f"The database was written by a newer release ({error}). Install that release."
                ) from error


def _revision(db: sa.Connection) -> str | None:
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _sqlite_engine(spool: Spool) -> sa.Engine:
    postgres.refuse_shared_folder(spool)
    database = spool.path(DATABASE_FILE)
    if not database.exists():
        database.touch(mode=0o600)
    # Parameters hold patient data, and would otherwise appear in error messages.
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(database)), hide_parameters=True)
    sa.event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    for pragma in (
        f"busy_timeout = {1000 * WAIT_S}",
        "journal_mode = WAL",
        "foreign_keys = ON",
        "secure_delete = ON",
        "temp_store = MEMORY",
    ):
        connection.execute(f"PRAGMA {pragma}")
