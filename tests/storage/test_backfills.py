from harness.queue import analyse, arrive
from storage import retention
from storage.queue import backfills, jobs
from storage.records import history

BACKFILL = backfills.order({})


def test_objects_are_told_from_live_ones_by_their_study_until_the_pacs_names_the_mover(store):
    backfills.begin(store, "PACS", "9.1", {}, by_move=True)
    assert backfills.request_for(store, "9.2", names_us=False) is None
    request = backfills.request_for(store, "9.1", names_us=False)
    backfills.count_arrival(store, request, names_us=False)
    backfills.finish(store, "PACS", "9.1")
    assert not backfills.is_any_expected(store)
    assert backfills.request_for(store, "9.1", names_us=False) is None

    backfills.begin(store, "PACS", "9.1", {}, by_move=True)
    backfills.count_arrival(store, backfills.request_for(store, "9.1", True), names_us=True)
    assert backfills.arrived(store, "PACS", "9.1") == 1
    assert backfills.request_for(store, "9.1", names_us=False) is None


def test_a_study_is_done_only_for_the_recipients_it_was_fetched_for(store):
    backfills.begin(store, "PACS", "9.1", {"A": ["sr"]}, by_move=False)
    assert list(backfills.asked_before(store, "PACS", ()).values()) == [False]
    backfills.finish(store, "PACS", "9.1")
    assert backfills.asked_before(store, "PACS", ["A"]) == {backfills.study_hash("9.1"): True}
    assert list(backfills.asked_before(store, "PACS", ["A", "B"]).values()) == [False]


def test_a_later_live_run_is_analysed_first(store):
    arrive(store, "1.1", BACKFILL)
    assert arrive(store, "1.2").job_id == jobs.claim(store, "node").id


def test_making_room_removes_only_finished_runs_of_a_backfill(store):
    for uid, order in (("1.1", jobs.Order()), ("1.2", BACKFILL), ("1.3", BACKFILL)):
        arrive(store, uid, order)
        analyse(store)
    arrive(store, "1.4", BACKFILL)

    def kept():
        return [job for job in range(1, 5) if history.get_job(store, job).file]

    retention.remove_backfilled(store, free_bytes=0)
    assert kept() == [1, 2, 3, 4]
    retention.remove_backfilled(store, 0, max_bytes=3 * len(b"pixels"))
    assert kept() == [1, 3, 4]
    retention.remove_backfilled(store, free_bytes=10**18)
    assert kept() == [1, 4]
    assert history.job_detail(store, 2).lesions
