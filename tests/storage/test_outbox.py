from harness.queue import analyse, arrive, deliver, let_time_pass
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


def test_what_the_peer_will_not_commit_to_is_sent_again_and_then_shown(store):
    arrive(store)
    job_id = analyse(store)
    seg, sr = (result.sop_instance_uid for result in history.job_detail(store, job_id).results)
    for attempt in range(outbox.MAX_UNCOMMITTED_SENDS):
        assert deliver(store, "uncommitted")
        batch = outbox.claim(store, "PACS", "node", "uncommitted")
        outbox.await_commitment(store, batch, f"7.{attempt}", 600)
        outbox.commit(store, ["ANOTHER"], f"7.{attempt}", {seg, sr}, ())
        outbox.commit(store, ["PACS"], "an earlier request", (), {sr})
        assert states(store, job_id)[1] == "uncommitted"
        outbox.commit(store, ["PACS"], f"7.{attempt}", {seg}, {sr})
    assert states(store, job_id) == ["delivered", "failed"]
