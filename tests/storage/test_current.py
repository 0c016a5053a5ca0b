from harness.queue import analyse, arrive
from storage.queue import jobs, study_runs
from storage.queue.jobs import Order
from storage.records import history
from storage.records.cohort import Cohort, lesion_rows


def counted(store):
    """Each patient's analysed jobs, once the study list, the study and the export agree on them."""
    found = {}
    for study in history.search_studies(store).rows:
        members = history.study_of(store, study.job_id)
        ids = [job.id for job in members if job.is_current and job.state == "analysed"]
        exported = lesion_rows(store, Cohort(patient_ids={study.patient_id}))
        assert [row.job for row in exported] == ids
        assert study.analysed == study.lesion_count == len(ids)
        found[study.patient_id] = ids
    return found


def test_a_run_both_received_and_uploaded_counts_once(store):
    arrive(store)
    received = analyse(store)
    arrive(store, order=Order("upload"))
    assert counted(store) == {"P1": [received]}
    assert history.search_studies(store).rows[0].objects == 1
    uploaded = analyse(store)
    assert counted(store) == {"P1": [uploaded]}


def test_an_upload_under_another_identity_hides_no_run(store):
    arrive(store)
    received = analyse(store)
    arrive(store, order=Order("upload"), patient_id="P2")
    uploaded = analyse(store)
    assert counted(store) == {"P1": [received], "P2": [uploaded]}


def test_a_run_that_the_pacs_corrects_moves_to_its_patient_for_good(store):
    arrive(store)
    first = analyse(store)
    arrive(store, content=b"corrected", patient_id="P2")
    assert counted(store) == {"P1": [], "P2": []}
    corrected = analyse(store)
    jobs.reanalyse(store, first, Order("reanalysis"), "admin")
    analyse(store)
    assert counted(store) == {"P1": [], "P2": [corrected]}


def test_a_renamed_run_with_other_pixels_counts_by_its_held_copy_as_in_the_report(store):
    arrive(store)
    first = analyse(store)
    held = arrive(store, content=b"lossy", patient_name="Right").job_id
    assert [job.id for job in history.study_of(store, first) if job.is_current] == [held]
    with store.transaction() as db:
        assert [job.id for job in study_runs.members(db, 1, "PACS")] == [held]


def test_uploaded_pictures_have_no_uid_and_are_never_one_run(store):
    for _ in range(2):
        arrive(store, "", Order("upload"))
    assert [analyse(store), analyse(store)] == counted(store)["P1"]
