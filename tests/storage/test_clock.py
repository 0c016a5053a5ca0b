from datetime import timedelta

import pytest

from harness.queue import analyse, arrive, clock_ahead, deliver
from storage import clock, retention
from storage.queue import jobs, outbox, peers
from storage.records import history


def test_a_run_from_a_clock_that_was_a_year_ahead_stops_no_retention(store):
    for uid, days in (("1.1", 365), ("1.2", -40)):
        with clock_ahead(timedelta(days=days)):
            arrive(store, uid)
            analyse(store)
            deliver(store)
    assert retention.apply_retention(store, timedelta(days=30)) == 1
    assert [bool(job.file) for job in history.search_jobs(store).rows] == [False, True]
    with clock_ahead(timedelta(days=31)):
        assert retention.apply_retention(store, timedelta(days=30)) == 1


@pytest.mark.parametrize("step", [timedelta(hours=1), timedelta(days=365)], ids=str)
def test_nothing_is_stranded_when_the_clock_steps_back(store, step):
    with clock_ahead(step):
        arrive(store, "1.1")
        analyse(store)
        seg, _ = deliver(store, "pending")
        outbox.settle(store, seg, "uncommitted")
        peers.unreachable(store, "PACS", "away", 300)
        arrive(store, "1.2")
        assert clock.catch_up(store, 300, 600) == 0
    assert (jobs.claim(store, "node"), deliver(store)) == (None, [])
    clock.catch_up(store, 300, 600)
    assert jobs.claim(store, "node") and deliver(store)
    assert outbox.claim(store, "PACS", "node", "uncommitted")
