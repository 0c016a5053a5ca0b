from datetime import timedelta

from harness.queue import analyse, arrive, clock_ahead, deliver, let_time_pass
from storage.queue import jobs, outbox, peers
from storage.queue.jobs import Order
from storage.records import history
from storage.status import status


def states(store, job_id):
    return [delivery.state for delivery in history.job_detail(store, job_id).deliveries]


def test_each_peer_gets_its_own_kinds_whatever_becomes_of_another(store):
    arrive(store, order=Order(destinations={"PACS": ("seg", "sr"), "WEB": ("sr",)}))
    analyse(store)
    peers.unreachable(store, "PACS", "away", 300)
    assert deliver(store) == []
    assert [delivery.kind for delivery in deliver(store, peer="WEB")] == ["sr"]
    let_time_pass(store)
    assert [delivery.kind for delivery in deliver(store)] == ["seg", "sr"]


def test_back_off_outlasts_a_long_weekend(store):
    arrive(store)
    analyse(store)
    waits = [peers.back_off_s(failures, 300) for failures in range(1, 2000)]
    assert waits[:4] == [1, 2, 4, 8]
    assert max(waits) == 300
    assert sum(waits) > 4 * 86400
    for _ in range(40):
        assert len(deliver(store, "pending")) == 2
        peers.unreachable(store, "PACS", "away", 300)
        let_time_pass(store)
    assert status(store).peers["PACS"].pending == 2


def test_a_delivery_is_leased_to_one_node_at_a_time(store):
    arrive(store)
    analyse(store)
    assert len(outbox.claim(store, "PACS", "a")) == 2
    assert outbox.claim(store, "PACS", "b") == []
    outbox.release(store, "a")
    assert len(outbox.claim(store, "PACS", "b")) == 2
    let_time_pass(store)
    assert len(outbox.claim(store, "PACS", "a")) == 2


def test_a_resend_has_the_same_uids(store):
    arrive(store)
    job_id = analyse(store)
    first = [delivery.sop_instance_uid for delivery in deliver(store)]
    assert outbox.resend(store, job_id, {"PACS": ("seg", "sr")}, "admin") == 2
    assert [delivery.sop_instance_uid for delivery in deliver(store)] == first


def test_failed_deliveries_wait_to_be_retried_or_dismissed(store):
    arrive(store)
    job_id = analyse(store)
    deliver(store, "failed")
    let_time_pass(store)
    assert deliver(store) == []
    assert [job.id for job in history.search_jobs(store, state="undelivered").rows] == [job_id]
    assert outbox.retry_failed(store, "admin") == 2
    deliver(store, "failed")
    jobs.dismiss(store, job_id, "admin")
    assert states(store, job_id) == ["cancelled", "cancelled"]


def test_what_a_peer_has_put_off_waits_together_and_other_kinds_do_not(store):
    for uid in ("1.1", "1.2"):
        arrive(store, uid)
        analyse(store)
    deliver(store, "pending")
    seg, *rest = outbox.claim(store, "PACS", "node")
    outbox.release(store, "node", rest)
    with clock_ahead(timedelta(hours=1)):
        outbox.postpone(store, seg, "no room", 300)
    assert [delivery.kind for delivery in deliver(store)] == ["sr", "sr"]
