"""The database and the spool, opened together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from storage.errors import StorageError
from storage.schema import REVISION, Row
from storage.spool import Spool

DATABASE_FILE = "angionode.sqlite3"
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
    """Safe to share between threads. `url` names a database other than the folder's own SQLite."""

    def __init__(self, data_dir: Path, url: str | None = None) -> None:
        self.spool = Spool(data_dir)
        self.job_bell = Bell()
        self.delivery_bell = Bell()
        address = url or sa.URL.create("sqlite", database=str(data_dir / DATABASE_FILE))
        # Parameters hold patient data, and would otherwise appear in error messages.
        self.engine = sa.create_engine(address, hide_parameters=True, pool_pre_ping=bool(url))
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        # SQLite makes waiting writers sleep and poll; a lock hands over at once.
        self._writer = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)
            database = Path(str(self.engine.url.database))
            if not database.exists():
                database.touch(mode=0o600)
        self._migrate()

    def close(self) -> None:
        self.engine.dispose()

    def rows(self, query: sa.Select[Any]) -> list[Row]:
        with self.engine.connect() as db:
            return list(db.execute(query))

    def row(self, query: sa.Select[Any]) -> Row | None:
        return next(iter(self.rows(query.limit(1))), None)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """On disk when the block ends, and undone if it raises."""
        with self._writer, self.engine.begin() as db:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db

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
            config = Config(attributes={"connection": db})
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


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    for pragma in (
        "busy_timeout = 30000",
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
        "secure_delete = ON",
        "temp_store = MEMORY",
    ):
        connection.execute(f"PRAGMA {pragma}")
