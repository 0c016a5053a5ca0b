import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from harness.queue import arrive
from storage import schema, search_text
from storage.errors import StorageError
from storage.records import history
from storage.store import DATABASE_FILE, Store


def is_declared(name, *_):
    return not (name or "").startswith(search_text.INDEX)


def test_the_migrations_make_exactly_the_declared_tables(store):
    with store.engine.connect() as db:
        context = MigrationContext.configure(db, opts={"include_name": is_declared})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_what_was_admitted_is_there_when_the_store_is_opened_again(store, database_url):
    job_id = arrive(store).job_id
    with closing(Store(store.spool.root, database_url)) as again:
        assert again.spool.path(history.get_job(again, job_id).file).read_bytes() == b"pixels"


def test_a_newer_release_s_database_is_refused(store, database_url):
    with store.transaction() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StorageError, match="newer release"):
        Store(store.spool.root, database_url)


def test_an_empty_database_is_not_let_loose_on_a_full_spool(tmp_path):
    with closing(Store(tmp_path)) as store:
        arrive(store)
    (tmp_path / DATABASE_FILE).unlink()
    with pytest.raises(StorageError, match="holds runs, but the database is empty"):
        Store(tmp_path)


def test_sqlite_is_durable_and_only_its_owner_can_read_it(tmp_path):
    with closing(Store(tmp_path / "odd ?name#")) as store, store.transaction() as db:
        assert db.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert db.exec_driver_sql("PRAGMA synchronous").scalar() == 2
        for path in (store.spool.root, *store.spool.root.iterdir()):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_one_uid_arriving_ten_times_at_once_is_one_job(store):
    with ThreadPoolExecutor(10) as pool:
        outcomes = sorted(pool.map(lambda _: arrive(store).outcome, range(10)))
    assert outcomes == ["queued"] + ["repeat"] * 9
    assert len(list(store.spool.names())) == 1
