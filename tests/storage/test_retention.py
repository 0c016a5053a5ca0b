from contextlib import closing
from datetime import timedelta

import pytest

from harness.queue import SKIPPED, analyse, arrive, deliver
from storage import backup, retention
from storage.errors import StorageError
from storage.queue import jobs, outbox
from storage.queue.jobs import Order
from storage.records import history
from storage.store import Store

YEAR = timedelta(days=365)


def fill(store):
    """One job in each condition that matters, by name."""
    ids = {}
    for name, verdict in (("delivered",) * 2, ("refused", "failed"), ("uncommitted",) * 2):
        arrive(store, name)
        ids[name] = analyse(store)
        deliver(store, verdict)
    for name, order in (("unsent", Order()), ("pending", Order(destinations={"PACS": ("sr",)}))):
        arrive(store, name, order)
        ids[name] = analyse(store)
    ids["held"] = arrive(store, "held").job_id
    jobs.give_up(store, jobs.claim(store, "node"), "crashed", 1)
    ids["running"] = arrive(store, "running").job_id
    jobs.claim(store, "node")
    ids["queued"] = arrive(store, "queued").job_id
    return ids


def assert_only_what_no_peer_has_is_kept(store, ids):
    found = {name: history.get_job(store, job_id) for name, job_id in ids.items()}
    assert {name for name, job in found.items() if not job.file} == {"delivered", "unsent"}
    with_results = {name for name, job in found.items() if job.folder}
    assert with_results == {"refused", "uncommitted", "unsent", "pending"}
    named = {name for job in found.values() for name in (job.file, job.folder) if name}
    assert set(store.spool.names()) == named


@pytest.mark.parametrize(
    "limits", [{"keep": timedelta(0)}, {"free_bytes": 10**18}, {"max_bytes": 1}], ids=str
)
def test_retention_never_removes_unfinished_work_or_undelivered_results(store, limits):
    ids = fill(store)
    assert retention.apply_retention(store, YEAR) == 0
    assert retention.apply_retention(store, **{"keep": YEAR} | limits) == 2
    assert_only_what_no_peer_has_is_kept(store, ids)


def test_a_quota_removes_the_oldest_and_no_more(store):
    for number in range(4):
        arrive(store, f"1.{number}", content=bytes(100))
        analyse(store, SKIPPED)
    assert retention.apply_retention(store, YEAR, max_bytes=250) == 2
    assert [bool(job.file) for job in history.search_jobs(store).rows] == [True, True, False, False]


def test_only_old_files_without_a_row_are_orphans(store):
    fill(store)
    before = set(store.spool.names())
    store.spool.partial("crashed").write_text("half")
    unrecorded = store.spool.partial("crashed")
    unrecorded.write_text("whole")
    store.spool.keep(unrecorded)
    assert retention.sweep_orphans(store) == 0
    assert retention.sweep_orphans(store, timedelta(seconds=-1)) == 2
    assert set(store.spool.names()) == before


def test_a_node_can_start_from_a_backup(tmp_path):
    with closing(Store(tmp_path / "live")) as store:
        ids = fill(store)
        backup.back_up(store, tmp_path / "copy")
        with pytest.raises(StorageError, match="exists already"):
            backup.back_up(store, tmp_path / "copy")
        assert history.get_job(store, ids["delivered"]).file
    with closing(Store(tmp_path / "copy")) as copy:
        assert_only_what_no_peer_has_is_kept(copy, ids)
        outbox.retry_failed(copy, "admin")
        assert analyse(copy) == ids["running"]
        assert analyse(copy) == ids["queued"]
