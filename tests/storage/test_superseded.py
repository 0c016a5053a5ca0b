"""A run comes again under another identity, in a copy that cannot take its place."""

from datetime import timedelta
from functools import partial

import pytest

from harness.queue import analyse, arrive, complete, deliver, render, turn_away, write_objects
from storage import erasure, retention, schema
from storage.errors import StorageError
from storage.queue import fingerprints, jobs, outbox, reports, study_runs
from storage.queue.fingerprints import Fingerprint
from storage.queue.jobs import Order
from storage.records import history

BY_STUDY = Order(destinations={"PACS": ("study",)})
lossy = partial(arrive, order=Order(), content=b"lossy")


@pytest.mark.parametrize(
    ("copy", "change"),
    [
        (lossy, {"patient_id": "P2"}),
        (lossy, {"patient_name": "Right"}),
        (turn_away, {"patient_id": "P2", "study_uid": "9.2"}),
        (turn_away, {"accession_number": "2"}),
        (lossy, {"birth_date_digest": "1951"}),
        (turn_away, {"sex_digest": "M"}),
    ],
)
def test_nothing_of_it_leaves_by_any_way(store, copy, change):
    job_id = arrive(store, accession_number="1", birth_date_digest="1950", sex_digest="F").job_id
    analyse(store)
    leased, _ = outbox.claim(store, "PACS", "node")
    copy(store, **change)
    assert not outbox.is_still_due(store, leased)
    with pytest.raises(StorageError, match="another identity"):
        outbox.resend(store, job_id, {"PACS": ("sr",)}, "admin")
    jobs.reanalyse(store, job_id, Order("reanalysis", 0, {"PACS": ("sr",)}), "admin")
    analyse(store)
    outbox.retry_failed(store, "admin")
    assert deliver(store) == []


def test_what_corrects_nothing_withdraws_nothing(store):
    arrive(store, patient_name="Doe^Jane", sex_digest="F")
    analyse(store)
    lossy(store, patient_name="DOE^JANE^^^", accession_number="new", birth_date_digest="new")
    # A modality that gives a UID twice.
    lossy(store, patient_id="P2", study_uid="9.2", scale=2)
    assert erasure.erase_patient(store, "P2", "admin").objects == 1
    assert len(deliver(store)) == 2


def test_of_two_skipped_copies_the_later_counts(store):
    arrive(store, sex_digest="F")
    analyse(store)
    turn_away(store, sex_digest="F")
    turn_away(store, sex_digest="M")
    assert deliver(store) == []
    turn_away(store, sex_digest="F")
    assert len(deliver(store)) == 2


def test_a_copy_that_no_worker_can_compare_withdraws_them_too(store):
    arrive(store, encoding="jpeg")
    analyse(store)
    arrive(store, encoding="damaged", patient_id="P2")
    assert jobs.give_up(store, jobs.claim(store, "node"), "It crashed.", 1) == "held"
    assert deliver(store) == []


@pytest.mark.parametrize("is_removed", [False, True])
def test_what_a_peer_was_owed_leaves_once_the_run_is_corrected_back(store, is_removed):
    arrive(store)
    running = jobs.claim(store, "node")
    turn_away(store, patient_id="P2")
    assert complete(store, running) and deliver(store) == []
    arrive(store)
    seg, _ = outbox.claim(store, "PACS", "node")
    outbox.settle(store, seg, "delivered")
    turn_away(store, patient_id="P2")
    if is_removed:
        assert retention.apply_retention(store, timedelta(0)) == 1
    arrive(store)
    assert not is_removed or render(store)
    assert [x.kind for x in deliver(store)] == ["sr"]


def test_its_study_is_reported_without_it_and_with_it_once_it_is_back(store):
    def report():
        reporting = reports.claim(store, "node", 0)
        folder, made = write_objects(store, ["sr"])
        content = study_runs.content(reporting.runs, ["sr"])
        assert reports.finish(store, reporting, ["sr"], content, made, folder)
        return [run.sop_instance_uid for run in reporting.runs]

    for uid in ("1.1", "1.2"):
        arrive(store, uid, BY_STUDY)
        analyse(store)
    assert report() == ["1.1", "1.2"]
    turn_away(store, "1.1", patient_id="P2")
    assert deliver(store) == []
    assert report() == ["1.2"] and len(deliver(store)) == 1
    arrive(store, "1.1", BY_STUDY)
    assert report() == ["1.1", "1.2"] and len(deliver(store)) == 1


@pytest.mark.parametrize(("erased", "left"), [("P2", []), ("P1", ["P2"])])
def test_erasing_the_new_identity_erases_the_old_but_not_the_other_way(store, erased, left):
    arrive(store)
    lossy(store, patient_id="P2")
    erasure.erase_patient(store, erased, "admin")
    assert [job.patient_id for job in history.search_jobs(store).rows] == left


def test_results_that_the_first_release_left_waiting_under_two_identities(store):
    for patient_id in ("P1", "P2"):
        arrive(store, patient_id, patient_id=patient_id)
        last = analyse(store)
    with store.transaction() as db:
        twins = {"sop_instance_uid": "1.1", "version": schema.instances.c.id}
        db.execute(schema.instances.update().values(twins))
        outbox.withhold_superseded(db)
    assert {x.job_id for x in deliver(store)} == {last}


def test_a_run_of_the_first_release_is_found_to_be_superseded_once_a_worker_has_read_it(store):
    arrive(store, encoding="jpeg")
    analyse(store)
    turn_away(store, sex_digest="M")
    fingerprints.put(store, fingerprints.claim(store), Fingerprint(sex_digest="F"))
    assert deliver(store) == []
