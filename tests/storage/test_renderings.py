from datetime import timedelta

import pytest
import sqlalchemy as sa

from dicom_node import records
from harness.queue import FOUND, analyse, arrive, complete, deliver, let_time_pass, write_objects
from storage import erasure, retention, schema
from storage.errors import StorageError
from storage.queue import jobs, outbox, renderings
from storage.queue.jobs import Order
from storage.records import history
from storage.status import status

LATER = {"WEB": ("sr", "picture")}


def render(store, rendering, kinds=None):
    folder, results = write_objects(store, rendering.kinds if kinds is None else kinds)
    return renderings.finish(store, rendering, results, folder)


def served(store):
    """The kinds that the later peer gets, once the workers have had their turn."""
    while rendering := renderings.claim(store, "node"):
        assert render(store, rendering)
    return sorted(delivery.kind for delivery in deliver(store, peer="WEB"))


@pytest.fixture
def job_id(store):
    arrive(store)
    job_id = analyse(store)
    deliver(store)
    return job_id


def test_an_unmade_object_waits_like_any_other_and_is_made_once(store, job_id):
    assert outbox.resend(store, job_id, LATER, "admin") == 2
    assert [delivery.kind for delivery in deliver(store, peer="WEB")] == ["sr"]
    assert status(store).peers["WEB"].pending == 1
    assert retention.apply_retention(store, timedelta(0)) == 0
    stalled = renderings.claim(store, "a")
    assert renderings.claim(store, "b") is None
    let_time_pass(store)
    assert render(store, renderings.claim(store, "b"))
    assert not render(store, stalled)
    (picture,) = deliver(store, peer="WEB")
    content = store.spool.path(f"{picture.folder}/{picture.file_name}").read_text()
    assert content == picture.sop_instance_uid
    outbox.resend(store, job_id, {"WEB": ("picture",)}, "admin")
    assert renderings.claim(store, "b") is None
    assert deliver(store, peer="WEB")[0].sop_instance_uid == picture.sop_instance_uid


def test_a_peer_that_is_added_during_the_analysis_gets_its_kinds(store):
    arrive(store)
    job = jobs.claim(store, "node")
    arrive(store, order=Order(destinations=LATER))
    complete(store, job)
    assert served(store) == ["picture", "sr"]


def test_a_repeat_for_a_new_peer_brings_back_the_run_that_retention_removed(store):
    job_id = arrive(store, order=Order("backfill")).job_id
    analyse(store)
    retention.apply_retention(store, timedelta(0))
    with pytest.raises(StorageError, match="has no picture, and the node no longer holds the run"):
        outbox.resend(store, job_id, LATER, "admin")
    detail = history.job_detail(store, job_id)
    assert (detail.job.destinations, detail.deliveries) == ({}, [])
    assert arrive(store, order=Order(destinations=LATER)).outcome == "repeat"
    assert store.spool.path(history.get_job(store, job_id).file).read_bytes() == b"pixels"
    assert served(store) == ["picture", "sr"]


def test_a_repeat_for_a_new_peer_is_analysed_again_if_the_results_are_gone(store, job_id):
    retention.apply_retention(store, timedelta(0))
    both = Order(destinations={"PACS": ("seg", "sr")} | LATER)
    assert [arrive(store, order=both).outcome for _ in range(2)] == ["queued", "repeat"]
    job = jobs.claim(store, "node")
    assert store.spool.path(job.file).exists()
    complete(store, job)
    assert (served(store), deliver(store)) == (["picture", "sr"], [])


def test_a_kind_that_comes_to_no_object_is_not_waited_for_again(store, job_id):
    outbox.resend(store, job_id, {"WEB": ("presentation",)}, "admin")
    assert render(store, renderings.claim(store, "node"), kinds=())
    assert not history.get_job(store, job_id).delivery_waiting
    with pytest.raises(StorageError, match="nothing for OTHER"):
        outbox.resend(store, job_id, {"OTHER": ("presentation",)}, "admin")
    assert "OTHER" not in history.get_job(store, job_id).destinations


def test_a_rendering_that_fails_is_shown_and_can_be_retried_or_dismissed(store, job_id):
    outbox.resend(store, job_id, {"WEB": ("picture",)}, "admin")
    for expected in ("pending", "failed"):
        assert renderings.give_up(store, renderings.claim(store, "node"), "crashed", 2) == expected
        let_time_pass(store)
    assert history.get_job(store, job_id).delivery_failed
    assert renderings.claim(store, "node") is None
    outbox.retry_failed(store, "admin")
    rendering = renderings.claim(store, "node")
    jobs.dismiss(store, job_id, "admin")
    render(store, rendering)
    assert served(store) == []


def test_a_backfills_renderings_wait_behind_a_live_run(store):
    job_id = arrive(store, order=Order("backfill", jobs.BACKGROUND)).job_id
    analyse(store)
    outbox.resend(store, job_id, LATER, "admin")
    arrive(store, "1.2")
    assert renderings.claim(store, "node") is None
    analyse(store)
    assert renderings.claim(store, "node").kinds == {"picture"}


def test_the_record_outlives_retention_and_goes_with_an_erasure(store, job_id):
    assert retention.apply_retention(store, timedelta(0)) == 1
    assert records.read(store, job_id) == FOUND
    erasure.erase_patient(store, "P1", "admin")
    assert store.rows(sa.select(schema.analyses)) == []
