import pytest

from harness.queue import analyse, arrive, deliver, let_time_pass
from storage.queue import commitments, outbox
from storage.queue.jobs import Order
from storage.records import history

NO_SUCH_OBJECT, NO_RESOURCES, NOT_SUPPORTED = 0x0112, 0x0213, 0x0122


@pytest.fixture
def job_id(store):
    arrive(store, order=Order(destinations={"PACS": ("sr",)}))
    job_id = analyse(store)
    deliver(store, "uncommitted")
    return job_id


def delivery(store, job_id):
    return history.job_detail(store, job_id).deliveries[0]


def ask(store, transaction):
    let_time_pass(store)
    (due,) = outbox.claim(store, "PACS", "node", "uncommitted")
    commitments.note_request(store, [due], transaction, 600)


def fail(store, job_id, transaction, reason, peer="PACS"):
    """Returns the delivery's state, and the seconds for which it then waits."""
    failed = {delivery(store, job_id).sop_instance_uid: reason}
    before = outbox.now()
    commitments.take_report(store, [peer], transaction, (), failed, 300)
    after = delivery(store, job_id)
    return after.state, (after.due_at - before).total_seconds()


def test_a_peer_that_is_short_of_resources_is_asked_again_ever_more_slowly(store, job_id):
    for number in range(6):
        ask(store, f"7.{number}")
        state, wait_s = fail(store, job_id, f"7.{number}", NO_RESOURCES)
        assert state == "uncommitted" and wait_s >= 2**number
    assert deliver(store) == []
    commitments.take_report(
        store, ["PACS"], "7.5", {delivery(store, job_id).sop_instance_uid}, {}, 1
    )
    assert delivery(store, job_id).committed_at


def test_what_the_peer_lacks_is_sent_again_after_a_wait_and_then_shown(store, job_id):
    for number in range(1, commitments.MAX_SENDS):
        ask(store, f"7.{number}")
        assert fail(store, job_id, f"7.{number}", NO_SUCH_OBJECT, "ANOTHER")[0] == "uncommitted"
        assert fail(store, job_id, f"7.{number - 1}", NO_SUCH_OBJECT)[0] == "uncommitted"
        state, wait_s = fail(store, job_id, f"7.{number}", NO_SUCH_OBJECT)
        assert state == "pending" and wait_s >= 16
        # A try that the peer puts off is no send.
        for verdict in ("pending", "uncommitted"):
            let_time_pass(store)
            assert deliver(store, verdict)
    ask(store, "7.9")
    assert fail(store, job_id, "7.9", NO_SUCH_OBJECT)[0] == "failed"


@pytest.mark.parametrize(
    ("reason", "state"), [(NO_SUCH_OBJECT, "pending"), (NOT_SUPPORTED, "failed")]
)
def test_a_report_counts_though_the_node_has_since_asked_again(store, job_id, reason, state):
    ask(store, "7.1")
    ask(store, "7.2")
    assert fail(store, job_id, "7.1", reason)[0] == state
