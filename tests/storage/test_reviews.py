"""What keeps, ends and carries a review and a signature."""

import csv
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from dicom_node import records, reviews
from dicom_node.export import lesions_csv
from dicom_node.studies import study_from
from engine.findings import study_wording
from engine.findings.review import Edit
from harness.findings import lesion_at, sited
from harness.queue import FOUND, SKIPPED, TO_PACS, analyse, arrive, deliver
from storage import backup, erasure, retention, schema
from storage.errors import StorageError
from storage.queue import jobs, reports
from storage.queue.jobs import Order
from storage.records import history, worklist
from storage.records.cohort import Cohort
from storage.records.reviews import revision
from storage.store import Store

BY_STUDY = Order(destinations={"PACS": ("study",)})


def run(store, uid, analysis=FOUND, **about):
    arrive(store, uid, BY_STUDY, uid.encode(), **about)
    return analyse(store, analysis)


def edit(store, job_id, action, lesion=FOUND.lesions[0], seen=None):
    seen = history.get_job(store, job_id).last_edit_id or 0 if seen is None else seen
    reviews.add_edit(store, job_id, seen, Edit(action, "Ada", schema.now(), None, lesion), "ada")


def current(store, job_id):
    return [job for job in history.study_of(store, job_id) if job.is_current]


def sign(store, job_id):
    return reviews.sign(store, job_id, revision(current(store, job_id)), "Bo", "bo")


def signer(store, job_id):
    """The study's record and its row in a list must agree."""
    runs = current(store, job_id)
    signature = study_from(store, "9.1", runs).signature
    (listed,) = worklist.of_studies(store, [runs[0].study_key]).values()
    assert listed.signed_by == (signature and signature.name)
    return listed.signed_by


def exported(store):
    rows = csv.DictReader(lesions_csv(store, Cohort(with_clear_runs=True)))
    return [(x["ds_percent"], x["score"], x["review"], x["result"]) for x in rows]


def test_lists_and_the_export_show_the_reviewed_result_and_say_so(store):
    first, _ = run(store, "1.1"), run(store, "1.2")
    edit(store, first, "reject")
    assert exported(store) == [("", "", "", "reviewed"), ("70.0", "0.875", "", "automatic")]
    assert history.search_studies(store).rows[0].lesion_count == 1
    assert records.read(store, first) == FOUND
    edit(store, run(store, "1.3", SKIPPED), "add", replace(lesion_at(9, 9, 80), id="2.25.1"))
    assert sign(store, first) == ["PACS"]
    assert exported(store)[1:] == [
        ("70.0", "0.875", "accepted", "signed"),
        ("80.0", "", "added", "signed"),
    ]


def test_no_one_edits_or_signs_what_they_have_not_seen(store):
    job_id = run(store, "1.1")
    seen = revision(current(store, job_id))
    edit(store, job_id, "reject", seen=0)
    with pytest.raises(StorageError, match="someone has edited"):
        edit(store, job_id, "accept", seen=0)
    with pytest.raises(StorageError, match="has changed"):
        reviews.sign(store, job_id, seen, "Bo", "bo")
    arrive(store, "1.2", BY_STUDY)
    with pytest.raises(StorageError, match="still to be analysed"):
        sign(store, job_id)
    assert [x.action for x in records.edits_of(store, job_id)] == ["reject"]


def test_a_reanalysis_and_an_upload_keep_the_review_and_what_is_signed_is_sent(store):
    first = run(store, "1.1")
    edit(store, first, "reject")
    jobs.reanalyse(store, first, Order("reanalysis"), "admin")
    second = analyse(store, replace(FOUND, model="m 2", lesions=(lesion_at(33, 32, 60),)))
    assert history.get_job(store, second).lesion_count == 0
    with pytest.raises(StorageError, match="another analysis"):
        edit(store, first, "accept")
    sign(store, second)
    assert [job.id for job in reports.claim(store, "node", 0).runs] == [second]
    arrive(store, "1.1", Order("upload"), b"1.1")
    assert history.get_job(store, analyse(store)).reviewed_by == "Ada"


def test_of_people_who_edit_and_sign_at_once_exactly_one_succeeds(store):
    job_id = run(store, "1.1")
    seen = revision(current(store, job_id))
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(edit, store, job_id, "reject", seen=0) for _ in range(2)]
        tries += [pool.submit(reviews.sign, store, job_id, seen, "Bo", "bo") for _ in range(2)]
    assert [type(x.exception()) for x in tries if x.exception()] == [StorageError] * 3
    assert bool(signer(store, job_id)) != bool(records.reviewed(store, job_id).rejected)


def test_no_one_signs_what_a_waiting_reanalysis_is_about_to_replace(store):
    job_id = run(store, "1.1")
    jobs.reanalyse(store, job_id, Order("reanalysis"), "admin")
    with pytest.raises(StorageError, match="still to be analysed"):
        sign(store, job_id)


def test_a_signed_report_says_that_it_lacks_a_run_that_was_signed_with_it(store):
    job_id = run(store, "1.1", replace(FOUND, lesions=()))
    arrive(store, "1.2", Order("upload"), b"1.2")
    analyse(store)
    sign(store, job_id)
    sent = study_from(store, "9.1", reports.claim(store, "node", 0).runs)
    assert sent.signature and "1 other signed run not in this" in study_wording.headline(sent)
    assert not study_from(store, "9.1", current(store, job_id)).signature.runs_elsewhere


@pytest.mark.parametrize("parting", ["erasure", "correction"])
def test_a_review_made_on_an_upload_stays_with_the_run_that_the_pacs_sent(store, parting):
    received = run(store, "1.1")
    arrive(store, "1.1", Order("upload"), b"1.1")
    edit(store, upload := analyse(store), "reject")
    if parting == "erasure":
        erasure.erase_run(store, upload, "admin")
    else:
        arrive(store, "1.1", BY_STUDY, b"1.1", patient_id="P2")
    assert records.reviewed(store, received).rejected
    edit(store, received, "accept", seen=records.edits_of(store, received)[-1].id)


def test_a_lesion_is_judged_in_all_its_views_at_once_or_in_none(store):
    views = [(sited("6", ds_percent=70 + n), sited("2", x=90)) for n in range(3)]
    ids = [
        run(store, f"1.{n}", replace(FOUND, lesions=x, model=f"m {n}")) for n, x in enumerate(views)
    ]

    def study():
        return study_from(store, "9.1", current(store, ids[0]))

    def judge(action, whole, seen):
        reviews.judge_everywhere(store, ids[0], seen, action, whole.lead.lesion.id, "Ada", "ada")

    stale = revision(current(store, ids[0]))
    edit(store, ids[0], "reject", records.read(store, ids[0]).lesions[0])
    lad, rca = study().lesions
    (note,) = study_wording.notes(study(), lad)
    assert note.startswith("A person rejected a finding here in")
    with pytest.raises(StorageError, match="has changed"):
        judge("reject", rca, stale)
    judge("reject", lad, revision(current(store, ids[0])))
    judge("accept", rca, revision(current(store, ids[0])))
    assert [[x.lesion.verdict for x in y.sightings] for y in study().lesions] == [["accepted"] * 3]
    assert len(study_wording.rejections(study())) == 3


def test_a_peer_that_takes_runs_is_sent_the_signed_study_in_their_place(store):
    arrive(store, "1.1", TO_PACS)
    job_id = analyse(store)
    sent = {x.sop_instance_uid for x in deliver(store)}
    edit(store, job_id, "reject")
    assert reports.claim(store, "node", 0) is None
    assert sign(store, job_id) == ["PACS"]
    assert {x.sop_instance_uid for x in reports.claim(store, "node", 0).predecessors} == sent


def test_no_report_is_promised_once_the_runs_are_gone(store):
    arrive(store, "1.1", TO_PACS)
    job_id = analyse(store)
    deliver(store)
    assert retention.apply_retention(store, timedelta(0)) == 1
    assert sign(store, job_id) == [] and signer(store, job_id) == "Bo"


CHANGES = {
    "edit": lambda store, job_id: edit(store, job_id, "reject"),
    "run": lambda store, job_id: run(store, "1.3"),
    "re-analysis": lambda store, job_id: (
        jobs.reanalyse(store, job_id, Order("reanalysis"), "admin"),
        analyse(store),
    ),
    "name": lambda store, job_id: arrive(store, "1.2", BY_STUDY, b"1.2", patient_name="New"),
    "patient": lambda store, job_id: arrive(store, "1.2", BY_STUDY, b"1.2", patient_id="P2"),
    "erasure": lambda store, job_id: erasure.erase_run(store, job_id, "admin"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_later_change_unsigns_the_study(store, change):
    first, second = run(store, "1.1"), run(store, "1.2")
    sign(store, first)
    assert signer(store, first) == "Bo"
    CHANGES[change](store, second)
    assert signer(store, first) is None
    assert "signed" not in {result for *_, result in exported(store)}


def test_a_review_follows_its_run_to_another_patient_and_is_erased_with_them(store):
    job_id = run(store, "1.1")
    edit(store, job_id, "reject")
    sign(store, job_id)
    arrive(store, "1.1", BY_STUDY, b"1.1", patient_id="P2")
    assert history.get_job(store, job_id).patient_id == "P2" and signer(store, job_id) is None
    assert records.reviewed(store, job_id).rejected
    sign(store, job_id)
    erasure.erase_patient(store, "P2", "admin")
    assert store.rows(schema.edits.select()) == store.rows(schema.signatures.select()) == []


def test_a_backup_holds_the_review_and_no_signature_outlives_an_erasure_there(tmp_path):
    copy = tmp_path / "angionode-2027-01-01"
    with closing(Store(tmp_path / "live")) as store:
        kept, erased = run(store, "1.1"), run(store, "1.2")
        edit(store, kept, "reject")
        sign(store, kept)
        backup.back_up(store, copy)
        with closing(Store(copy)) as restored:
            assert signer(restored, kept) == "Bo"
        erasure.erase_run(store, erased, "admin", tmp_path)
    with closing(Store(copy)) as restored:
        assert records.reviewed(restored, kept).rejected and signer(restored, kept) is None


def test_the_worklist_has_unsigned_studies_first_and_then_the_worst(store):
    ids = {
        ds: run(
            store, f"1.{ds}", replace(FOUND, lesions=(lesion_at(9, 9, ds),)), study_uid=f"9.{ds}"
        )
        for ds in (50, 90, 70)
    }
    clear = run(store, "1.0", replace(FOUND, lesions=()), study_uid="9.0")
    skipped = run(store, "1.1", SKIPPED)

    def listed():
        """The same before and after the changes are filed."""
        pages = [worklist.worklist(store, page, 3) for page in (1, 2)]
        worklist.file_changes(store)
        assert not store.rows(schema.changed_studies.select())
        assert pages == [worklist.worklist(store, page, 3) for page in (1, 2)]
        return [x.job_id for page in pages for x in page.rows]

    assert listed() == [ids[90], ids[70], ids[50], clear, skipped]
    sign(store, ids[90])
    assert listed() == [ids[70], ids[50], clear, ids[90], skipped]
    edit(store, ids[70], "reject", *records.read(store, ids[70]).lesions)
    assert listed() == [ids[50], ids[70], clear, ids[90], skipped]
    edit(store, ids[90], "reject", *records.read(store, ids[90]).lesions)
    assert listed() == [ids[50], ids[90], ids[70], clear, skipped]
    erasure.erase_run(store, ids[50], "admin")
    assert listed() == [ids[90], ids[70], clear, skipped]
