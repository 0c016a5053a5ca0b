import pytest

from harness.queue import analyse, arrive, deliver
from storage.queue import backfills, jobs, outbox, roster
from storage.queue.jobs import Order
from storage.queue.roster import Address
from storage.records import history
from storage.status import status

MAIN, OTHER = Address("PACS", "a:104"), Address("PACS", "b:104")


def waiting(store):
    return {name: peer.pending for name, peer in status(store).peers.items() if peer.pending}


@pytest.mark.parametrize(
    ("rosters", "name"),
    [
        ([{"NEW": MAIN}], "NEW"),
        ([{"NEW": MAIN, "PACS": OTHER}], "NEW"),
        ([{"PACS": OTHER}], "PACS"),
        ([{"PACS": Address("RETITLED", "a:104")}], "PACS"),
        ([{"PACS": Address("ELSE", "b:104")}], "PACS (removed)"),
        ([{}], "PACS"),
        ([{}, {"PACS": OTHER}], "PACS (removed)"),
        ([{}, {"PACS": OTHER}, {"PACS": OTHER, "BACK": MAIN}], "BACK"),
    ],
)
def test_results_and_orders_follow_the_peer(store, rosters, name):
    roster.follow(store, {"PACS": MAIN}, "node")
    arrive(store, "1.1")
    analyse(store)
    arrive(store, "1.2")
    backfills.begin(store, "PACS", "9.1", {"PACS": ("sr",)}, by_move=True)
    for each in rosters:
        roster.follow(store, each, "node")
    arrive(store, "1.3", peers={"PACS": MAIN})
    analyse(store), analyse(store)
    assert waiting(store) == {name: 6}
    request = backfills.request_for(store, "9.1", True)
    assert (request.peer, list(request.destinations)) == (name, [name])
    assert outbox.retry_failed(store, "admin") == (6 if name in rosters[-1] else 0)


def test_a_sender_that_has_another_address_for_the_name_gets_nothing(store):
    roster.follow(store, {"PACS": MAIN}, "node")
    arrive(store)
    analyse(store)
    assert outbox.claim(store, "PACS", "node", address=OTHER) == []
    assert len(outbox.claim(store, "PACS", "node", address=MAIN)) == 2


def test_a_dismissal_gives_up_the_refusal_and_nothing_else(store):
    arrive(store, order=Order(destinations={"PACS": ("seg", "sr"), "LAB": ("seg", "sr")}))
    job_id = analyse(store)
    seg, _ = outbox.claim(store, "LAB", "node")
    outbox.settle(store, seg, "failed")
    jobs.dismiss(store, job_id, "admin")
    assert waiting(store) == {"PACS": 2, "LAB": 1}
    jobs.dismiss(store, job_id, "admin", "LAB")
    assert len(deliver(store)) == 2
    states = [x.state for x in history.job_detail(store, job_id).deliveries if x.peer == "LAB"]
    assert states == ["cancelled"] * 2


def test_dismissing_a_peer_reaches_the_jobs_that_have_yet_to_end(store):
    for uid in ("1.1", "1.2"):
        arrive(store, uid, Order(destinations={"PACS": ("sr",), "LAB": ("sr",)}))
    analyse(store)
    assert jobs.dismiss_peer(store, "LAB", "admin") == 1
    analyse(store)
    assert waiting(store) == {"PACS": 2}
