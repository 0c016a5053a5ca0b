from datetime import timedelta

import pytest

from harness.queue import NOT_READ, analyse, arrive, deliver
from storage import retention
from storage.queue import intake, jobs
from storage.queue.intake import Admission, Instance
from storage.queue.jobs import Order
from storage.records import history


def test_a_repeat_starts_no_work_even_after_retention(store):
    job_id = arrive(store).job_id
    analyse(store)
    own_uid = deliver(store)[0].sop_instance_uid
    assert retention.apply_retention(store, timedelta(0)) == 1
    assert arrive(store) == Admission("repeat", job_id)
    assert arrive(store, own_uid) == Admission("own", job_id)
    assert jobs.claim(store, "node") is None
    assert deliver(store) == []
    assert list(store.spool.names()) == [history.get_job(store, job_id).file]


def test_other_content_under_one_uid_is_kept_and_held(store):
    first = arrive(store)
    second = arrive(store, content=b"other")
    held = history.get_job(store, second.job_id)
    assert held.state == "held"
    assert f"job {first.job_id}" in held.reason
    assert store.spool.path(held.file).read_bytes() == b"other"
    assert store.spool.path(history.get_job(store, first.job_id).file).read_bytes() == b"pixels"
    assert arrive(store, content=b"other") == Admission("repeat", second.job_id)


@pytest.mark.parametrize("change", [{"patient_id": "P2"}, {"study_uid": "9.2"}])
def test_one_uid_in_another_study_is_a_run_of_its_own(store, change):
    arrive(store)
    assert arrive(store, content=b"other", **change).outcome == "queued"


def test_a_damaged_object_does_not_block_its_sound_copy(store):
    arrive(store, content=b"damaged")
    analyse(store, NOT_READ)
    assert arrive(store).outcome == "queued"


def test_what_a_rule_skipped_is_analysed_once_it_is_wanted(store):
    skipped = intake.skip(store, Instance("1.1", study_uid="9.1", patient_id="P1"), "PACS", "rule")
    assert intake.skip(store, Instance("1.1"), "PACS", "rule") == Admission(
        "repeat", skipped.job_id
    )
    assert arrive(store).outcome == "queued"


def test_an_upload_does_not_stand_in_for_the_live_run(store):
    arrive(store, order=Order("upload"))
    assert arrive(store).outcome == "queued"
    assert arrive(store, order=Order("upload")).outcome == "queued"


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_backfilled_run_that_arrives_live_gets_its_one_set_delivered(store, is_finished):
    job_id = arrive(store, order=Order("backfill", jobs.BACKGROUND)).job_id
    if is_finished:
        analyse(store)
    assert arrive(store) == Admission("repeat", job_id)
    if not is_finished:
        analyse(store)
    assert [delivery.kind for delivery in deliver(store)] == ["seg", "sr"]
    assert history.get_job(store, job_id).priority == jobs.LIVE
