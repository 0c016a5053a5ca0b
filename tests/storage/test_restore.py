"""PostgreSQL is restored from a dump, with its own programs."""

from contextlib import closing

import pytest
from typer.testing import CliRunner

from dicom_node.cli import app
from harness.node import running_node, write_config
from harness.pacs import wait_until
from harness.queue import analyse, arrive, deliver
from storage.errors import StorageError
from storage.queue import jobs, outbox, restore
from storage.records import people, tokens
from storage.records.people import Person
from storage.store import Store

PASSWORD = "twelve or more"


@pytest.fixture
def store(postgres, tmp_path):
    """With results that wait, a job that waits, and an account."""
    with closing(Store(tmp_path / "data", postgres.emptied())) as opened:
        arrive(opened, "1.1")
        analyse(opened)
        arrive(opened, "1.2")
        people.add(opened, Person("jane", "Jane Doe", "reader"), PASSWORD, "admin")
        yield opened


@pytest.fixture
def dump(postgres, store, tmp_path):
    postgres.run("pg_dump", "--format=custom", "--file", tmp_path / "dump")
    return tmp_path / "dump"


def test_it_sends_nothing_until_it_is_told_to_and_lets_no_one_in(postgres, store, tmp_path):
    token = tokens.add(store, "jane", "cron", "admin")
    postgres.run("pg_dump", "--file", tmp_path / "dump.sql")
    postgres.emptied()
    postgres.run("psql", "--no-psqlrc", "--file", tmp_path / "dump.sql")
    assert (deliver(store), jobs.claim(store, "node")) == ([], None)
    assert not people.verify(store, "jane", PASSWORD) and not tokens.listed(store)
    assert not tokens.holder(store, token)
    arrive(store, "1.3")
    new = analyse(store)
    assert [x.job_id for x in deliver(store)] == [new, new]
    outbox.retry_failed(store, "admin")
    analyse(store)
    assert len(deliver(store)) == 4


def test_retry_may_be_the_first_to_open_it(postgres, store, dump, tmp_path):
    postgres.run("pg_restore", "--clean", dump)
    path = write_config(tmp_path, database_url=postgres.url)
    result = CliRunner().invoke(app, ["retry", "--deliveries", "--config", str(path)])
    assert result.exit_code == 0, result.output
    assert len(deliver(store)) == 2 and not people.verify(store, "jane", PASSWORD)


def test_a_restore_that_is_under_way_is_waited_for(postgres, store, dump):
    postgres.emptied()
    postgres.run("pg_restore", "--section=pre-data", dump)
    postgres.run("pg_restore", "--data-only", "--table=data_folder", dump)
    with pytest.raises(StorageError, match="being restored"):
        restore.set_aside_if_restored(store)


def test_a_restore_is_found_though_the_table_has_its_old_number(postgres, store, tmp_path):
    """As when a second fresh server numbers the tables like the first."""
    postgres.run("pg_dump", "--data-only", "--table=data_folder", "--file", tmp_path / "row.sql")
    postgres.execute("TRUNCATE data_folder")
    postgres.run("psql", "--no-psqlrc", "--file", tmp_path / "row.sql")
    assert deliver(store) == []


def test_dumping_vacuuming_and_restarting_are_no_restore(postgres, store, dump):
    postgres.execute("VACUUM FREEZE")
    store.scrub()
    postgres.stop()
    postgres.start()
    Store(store.spool.root, postgres.url).close()
    assert len(deliver(store)) == 2 and people.verify(store, "jane", PASSWORD)


def test_a_running_node_finds_it_with_nothing_to_send(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr("storage.queue.nodes.HEARTBEAT_S", 0)
    with running_node(tmp_path, database_url=postgres.emptied(), workers={"count": 0}) as node:
        people.add(node.store, Person("jane", "Jane Doe", "reader"), PASSWORD, "admin")
        # Writes the row anew, as a restore would, without a race for the tables' locks.
        postgres.execute("UPDATE data_folder SET mark = mark")
        wait_until(lambda: not people.get(node.store, "jane").password_hash)
