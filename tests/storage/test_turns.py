"""SQLite's WAL-reset race needs a write and a checkpoint at once. These show that none overlap."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from harness.queue import arrive
from storage import audit, backup, erasure
from storage.store import Store


@pytest.fixture
def stores(tmp_path):
    """Two stores share no lock in memory, as two processes would not."""
    with closing(Store(tmp_path)) as one, closing(Store(tmp_path)) as other:
        yield one, other


def is_kept_out(store):
    try:
        with store._turns.take(0.01):
            return False
    except sa.exc.OperationalError as error:
        return "database is locked" in str(error)


def test_the_turn_outlasts_the_commit_and_the_checkpoint_that_it_may_start(stores, monkeypatch):
    one, other = stores
    seen = []

    def commit(connection):
        connection.commit()
        seen.append(is_kept_out(other))

    monkeypatch.setattr(one.engine.dialect, "do_commit", commit)
    audit.note(one, "test", "write")
    assert seen == [True] and not is_kept_out(other)


def test_a_checkpoint_takes_a_turn(stores):
    one, other = stores
    audit.note(one, "test", "write")
    seen = []
    sa.event.listen(one.engine, "before_cursor_execute", lambda *_: seen.append(is_kept_out(other)))
    one.scrub()
    assert set(seen) == {True} and not one.spool.path("angionode.sqlite3-wal").stat().st_size


def test_erasing_from_a_backup_takes_a_turn_there(tmp_path, monkeypatch):
    """A node's hourly round and `erase` may reach one backup together."""
    copy = tmp_path / "angionode-2027-01-01"
    monkeypatch.setattr(erasure, "WAIT_S", 0.01)
    with closing(Store(tmp_path / "data")) as store:
        arrive(store)
        backup.back_up(store, copy)
        with closing(Store(copy)) as other, other._turns.take(1):
            erased = erasure.erase_patient(store, "P1", "admin", backup_dir=tmp_path)
        assert (erased.backups_cleaned, erased.backups_failed) == ([], [copy])
        assert erasure.finish(store, tmp_path) == ([copy], [])


def test_nothing_checkpoints_but_the_store():
    root = Path(__file__).parents[2]
    sources = [*root.glob("storage/**/*.py"), *root.glob("dicom_node/**/*.py")]
    assert [path.name for path in sources if "wal_checkpoint" in path.read_text()] == ["store.py"]


def test_a_short_wait_gives_up_on_another_programs_lock(stores):
    one, _ = stores
    with closing(sqlite3.connect(one.engine.url.database)) as outsider:
        outsider.execute("BEGIN IMMEDIATE")
        with pytest.raises(sa.exc.OperationalError, match="locked"), one.transaction(wait_s=0.01):
            pass
    assert one.rows(sa.text("PRAGMA busy_timeout")) == [(30_000,)]
    audit.note(one, "test", "write")
