from harness.queue import SKIPPED, analyse, arrive, deliver
from storage.queue import jobs, outbox, peers
from storage.queue.jobs import Order
from storage.records import delivery, history
from storage.status import status


def words(store, job_id):
    job = history.get_job(store, job_id)
    return job.delivery, job.delivery_note


def test_a_job_says_where_its_results_have_got_to(store):
    arrive(store)
    job_id = analyse(store)
    assert words(store, job_id) == ("waiting", "PACS")
    first, second = outbox.claim(store, "PACS", "node")
    outbox.settle(store, first, "pending", "It broke off")
    peers.reached(store, "PACS")
    assert words(store, job_id) == ("waiting", "PACS: It broke off")
    assert status(store).peers["PACS"].problem == "It broke off"
    outbox.settle(store, second, "failed", "Refused")
    assert words(store, job_id) == ("not delivered", "PACS: Refused")
    deliver(store)
    assert status(store).peers["PACS"].problem is None
    jobs.dismiss(store, job_id, "test")
    assert words(store, job_id) == ("partly delivered", None)


def test_only_results_can_be_unsent(store):
    arrive(store, "1.1", Order())
    assert words(store, analyse(store)) == ("not sent", None)
    arrive(store, "1.2")
    assert words(store, analyse(store, SKIPPED)) == (None, None)


def test_a_study_has_the_worst_of_its_runs(store):
    def of_study():
        return delivery.of_studies(store, [key])[key]

    arrive(store, "1.1")
    key = history.get_job(store, analyse(store)).study_key
    deliver(store)
    assert of_study() == ("delivered", None)
    arrive(store, "1.2", Order())
    analyse(store)
    assert of_study() == ("partly delivered", None)
    arrive(store, "1.3")
    analyse(store)
    assert of_study() == ("waiting", "PACS")
