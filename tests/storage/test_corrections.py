from datetime import timedelta

import pytest

from harness.queue import (
    analyse,
    arrive,
    compare,
    complete,
    decode,
    deliver,
    render,
    write_objects,
)
from storage import patients, retention, schema
from storage.queue import fingerprints, jobs, outbox, renderings
from storage.queue.intake import Admission, Instance, skip
from storage.queue.jobs import Order
from storage.records import history


def uids(batch):
    return {delivery.sop_instance_uid for delivery in batch}


def everyone(store):
    return [(x.patient_id, x.issuer) for x in store.rows(schema.patients.select().order_by("id"))]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"patient_id": "P2"}, "delivered"),
        ({"patient_id": "P2"}, "pending"),
        ({"study_uid": "9.2"}, "uncommitted"),
        ({"issuer": "B"}, "failed"),
    ],
)
def test_a_moved_run_withdraws_its_results_and_sends_new_ones(store, change, verdict):
    job_id = arrive(store, issuer="A").job_id
    analyse(store)
    before = deliver(store, verdict)
    assert arrive(store, **{"issuer": "A"} | change) == Admission("corrected", job_id)
    outbox.retry_failed(store, "admin")
    assert deliver(store) == outbox.claim(store, "PACS", "node", "uncommitted") == []
    assert render(store)
    after = deliver(store)
    assert [x.kind for x in after] == ["seg", "sr"]
    assert not uids(before) & uids(after)
    outbox.resend(store, job_id, {"PACS": ("seg", "sr")}, "admin")
    assert uids(deliver(store)) == uids(after)
    (job,) = history.search_jobs(store).rows
    assert change.items() <= job._asdict().items()
    assert everyone(store) == [(job.patient_id, job.issuer)]
    assert set(store.spool.names()) == {job.file, job.folder}
    assert arrive(store, before[0].sop_instance_uid) == Admission("own", job_id)


def test_a_corrected_name_remakes_only_what_still_waits(store):
    job_id = arrive(store, patient_name="Do").job_id
    analyse(store)
    seg, report = outbox.claim(store, "PACS", "node")
    outbox.settle(store, seg, "delivered")
    assert outbox.is_still_due(store, report)
    assert arrive(store, patient_name="Doe") == Admission("corrected", job_id)
    assert not outbox.is_still_due(store, report)
    assert render(store)
    assert [x.kind for x in deliver(store)] == ["sr"]
    assert history.get_job(store, job_id).patient_name == "Doe"


def test_a_corrected_scale_is_analysed_again(store):
    arrive(store)
    first = analyse(store)
    arrive(store, scale=2)
    assert deliver(store) == []
    second = jobs.claim(store, "node")
    assert {x.job_id for x in jobs.predecessors(store, second)} == {first}
    assert complete(store, second)
    assert [x.job_id for x in deliver(store)] == [second.id] * 2


def test_work_on_the_old_copy_is_discarded(store):
    arrive(store)
    running = jobs.claim(store, "node")
    arrive(store, patient_id="P2")
    assert not complete(store, running)
    analyse(store)
    arrive(store, patient_id="P3")
    under_way = renderings.claim(store, "node")
    arrive(store, patient_id="P4")
    folder, made = write_objects(store, ["seg", "sr"])
    assert not renderings.finish(store, under_way, made, folder)
    renderings.give_up(store, under_way, "its file has gone")
    assert render(store)
    assert len(deliver(store)) == 2


@pytest.mark.parametrize("is_removed", [False, True])
def test_another_encoding_is_the_same_run_even_after_retention(store, is_removed):
    job_id = arrive(store, encoding="jpeg").job_id
    analyse(store)
    sent = deliver(store)
    if is_removed:
        decode(store, fingerprints.claim(store))
        assert fingerprints.claim(store) is None
        assert retention.apply_retention(store, timedelta(0)) == 1
    assert arrive(store, encoding="rle").outcome == "queued"
    assert compare(store, jobs.claim(store, "node")) == Admission("repeat", job_id)
    (job,) = history.search_jobs(store).rows
    assert set(store.spool.names()) == {job.file, job.folder} - {None}
    assert uids(history.job_detail(store, job_id).results) == uids(sent)
    assert deliver(store) == []


@pytest.mark.parametrize(("content", "outcome"), [(b"pixels", "corrected"), (b"other", None)])
def test_nothing_of_a_run_leaves_while_a_copy_awaits_comparing(store, content, outcome):
    arrive(store, encoding="jpeg")
    analyse(store)
    arrive(store, "1.2")
    unrelated = analyse(store)
    # Of another study and another series, so that nothing but its pixels can tell.
    arrive(store, content=content, encoding="rle", scale=2, patient_id="P2", study_uid="9.2")
    assert {x.job_id for x in deliver(store)} == {unrelated}
    admission = compare(store, jobs.claim(store, "node"))
    assert (admission and admission.outcome) == outcome
    assert len(deliver(store)) == (0 if outcome else 2)


def test_other_pixels_in_another_encoding_are_held(store):
    arrive(store, encoding="jpeg")
    analyse(store)
    job_id = arrive(store, content=b"other", encoding="rle").job_id
    assert compare(store, jobs.claim(store, "node")) == Admission("held", job_id)
    assert "other pixels" in history.get_job(store, job_id).reason
    assert len(deliver(store)) == 2


def test_a_correction_never_moves_a_run_in_beside_other_pixels(store):
    arrive(store)
    arrive(store, content=b"other", patient_id="P2")
    assert arrive(store, patient_id="P2").outcome == "held"


@pytest.mark.parametrize("turn", [1, -1])
def test_the_last_copy_counts_in_whatever_order_workers_compare(store, turn):
    arrive(store, encoding="jpeg")
    analyse(store)
    arrive(store, encoding="rle", patient_id="P2")
    arrive(store, encoding="jpeg")
    for job in [jobs.claim(store, "one"), jobs.claim(store, "two")][::turn]:
        compare(store, job)
    assert [job.patient_id for job in history.search_jobs(store).rows] == ["P1"]
    assert everyone(store) == [("P1", "")]


def test_a_run_that_comes_again_is_back_for_as_long_as_a_new_one(store):
    arrive(store)
    job_id = analyse(store)
    deliver(store)
    with store.transaction() as db:
        long_ago = schema.now() - timedelta(days=40)
        db.execute(schema.instances.update(), {"received_at": long_ago, "kept_at": long_ago})
    assert retention.apply_retention(store, timedelta(days=30)) == 1
    arrive(store)
    assert retention.apply_retention(store, timedelta(days=30)) == 0
    jobs.reanalyse(store, job_id, Order("reanalysis"), "admin")


def test_what_a_rule_skipped_follows_its_correction_too(store):
    for patient_id in ("P1", "P2"):
        skip(store, Instance("1.1", study_uid="9.1", patient_id=patient_id), "PACS", "rule")
    assert everyone(store) == [("P2", "")]


def test_a_patient_is_an_id_and_its_issuer_unless_one_study_shows_otherwise(store):
    arrive(store, "1.1")
    arrive(store, "1.2", issuer="A")
    arrive(store, "1.3")
    arrive(store, "1.4", issuer="B")
    assert [(x.issuer, x.objects) for x in patients.with_id(store, "P1")] == [("A", 3), ("B", 1)]
    assert [study.objects for study in history.search_studies(store).rows] == [1, 3]
