from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.queue import TO_PACS, analyse, arrive, complete, deliver, let_time_pass
from storage.errors import StorageError
from storage.queue import jobs, nodes
from storage.queue.jobs import Order
from storage.queue.moves import move_job
from storage.records import history


def test_jobs_go_by_priority_and_then_in_order(store):
    priorities = [jobs.BACKGROUND, jobs.LIVE, jobs.INTERACTIVE, jobs.LIVE]
    ids = [arrive(store, f"1.{n}", Order(priority=p)).job_id for n, p in enumerate(priorities)]
    assert [jobs.claim(store, "node").id for _ in ids] == [ids[2], ids[1], ids[3], ids[0]]
    assert jobs.claim(store, "node") is None


def test_no_job_is_claimed_twice(store):
    ids = [arrive(store, f"1.{n}").job_id for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        claimed = pool.map(lambda n: jobs.claim(store, f"node {n}"), range(24))
    assert sorted(job.id for job in claimed if job) == ids


def test_a_job_taken_from_a_stalled_node_gets_one_set_of_results(store):
    arrive(store)
    stalled = jobs.claim(store, "a")
    jobs.recover(store)
    assert jobs.claim(store, "b") is None
    let_time_pass(store)
    jobs.recover(store)
    current = jobs.claim(store, "b")
    assert not complete(store, stalled)
    assert complete(store, current)
    assert not complete(store, stalled)
    assert len(deliver(store)) == 2
    assert sum(name.startswith("results") for name in store.spool.names()) == 1


def test_a_heartbeat_keeps_the_lease_and_a_restart_ends_it(store):
    job_id = arrive(store).job_id
    jobs.claim(store, "a")
    let_time_pass(store)
    nodes.beat(store, "a", {})
    jobs.recover(store, "b")
    assert history.get_job(store, job_id).state == "running"
    jobs.recover(store, "a")
    assert jobs.claim(store, "a").id == job_id


def test_a_job_that_keeps_failing_is_held_until_it_is_retried(store):
    job_id = arrive(store).job_id
    states = []
    for _ in range(3):
        states.append(jobs.give_up(store, jobs.claim(store, "node"), "crashed", 3))
        assert jobs.claim(store, "node") is None
        let_time_pass(store)
    assert states == ["queued", "queued", "held"]
    assert jobs.claim(store, "node") is None
    jobs.retry(store, job_id, "admin")
    assert jobs.claim(store, "node").attempts == 0


def test_a_job_that_keeps_taking_the_node_down_is_held(store):
    job_id = arrive(store).job_id
    for _ in range(jobs.MAX_INTERRUPTIONS):
        assert jobs.claim(store, "a")
        jobs.recover(store, "a")
    assert history.get_job(store, job_id).state == "held"


def test_a_move_starts_and_ends_only_where_its_table_says(store):
    job_id = arrive(store).job_id
    with store.transaction() as db:
        assert db.execute(move_job("finish", "analysed")).rowcount == 0
    assert history.get_job(store, job_id).state == "queued"
    with pytest.raises(ValueError, match="not analysed"):
        move_job("claim", "analysed")


def test_a_retry_never_doubles_results(store):
    arrive(store)
    with pytest.raises(StorageError, match="only held and failed"):
        jobs.retry(store, analyse(store), "admin")


def test_a_reanalysis_follows_the_results_that_were_sent(store):
    first = arrive(store).job_id
    analyse(store)
    sent = {delivery.sop_instance_uid for delivery in deliver(store)}
    jobs.reanalyse(store, first, Order("measure", box=(1, 2, 3, 4)), "admin")
    analyse(store)
    jobs.reanalyse(store, first, Order("reanalysis", destinations=TO_PACS.destinations), "admin")
    again = jobs.claim(store, "node")
    assert {result.sop_instance_uid for result in jobs.predecessors(store, again)} == sent
