from dataclasses import replace
from datetime import date

from harness.queue import FOUND, NOT_READ, analyse, arrive
from storage.queue import jobs
from storage.queue.jobs import Order
from storage.records import cohort
from storage.records.cohort import Cohort, lesion_rows


def jobs_in(store, **choice):
    return [row.job for row in lesion_rows(store, Cohort(**choice))]


def test_a_run_counts_once_by_its_latest_whole_analysis(store):
    arrive(store, "1.1")
    first = analyse(store)
    jobs.reanalyse(store, first, Order("reanalysis"), "test")
    assert jobs_in(store) == [first]
    second = analyse(store)
    jobs.reanalyse(store, first, Order("measure"), "test")
    measured = analyse(store)
    jobs.reanalyse(store, first, Order("reanalysis"), "test")
    analyse(store, NOT_READ)
    assert jobs_in(store) == [second]
    assert jobs_in(store, job_ids=[first, measured]) == [first, measured]
    arrive(store, "1.1", content=b"corrected", patient_id="P2")
    corrected = analyse(store)
    assert jobs_in(store) == [corrected]
    arrive(store, "1.1", Order("upload"), patient_id="P2")
    assert [analyse(store)] == jobs_in(store)


def test_dates_and_patients_choose_the_cohort_across_pages(store, monkeypatch):
    monkeypatch.setattr(cohort, "JOBS_A_PAGE", 2)
    days = ("20191231", "20200101", "2020.12.31", "20210101", "")
    for number, day in enumerate(days):
        patient_id = ("A", "B", "A", "", "")[number]
        arrive(store, f"1.{number}", study_date=day, study_uid=f"9.{number}", patient_id=patient_id)
        analyse(store)
    assert jobs_in(store, since=date(2020, 1, 1), until=date(2020, 12, 31)) == [2, 3]
    assert jobs_in(store, until=date(2019, 12, 31)) == [1]
    assert jobs_in(store, patient_ids={"A"}) == [1, 3]
    assert [row.patient for row in lesion_rows(store, Cohort())] == [1, 2, 1, None, None]


def test_runs_without_a_lesion_are_rows_only_when_asked_for(store):
    arrive(store, "1.1")
    with_lesion = analyse(store)
    arrive(store, "1.2")
    clear = analyse(store, replace(FOUND, lesions=()))
    assert jobs_in(store, min_ds_percent=70) == [with_lesion]
    assert jobs_in(store, min_ds_percent=71) == []
    rows = lesion_rows(store, Cohort(with_clear_runs=True))
    assert [(row.job, row.lesion) for row in rows] == [(with_lesion, 1), (clear, None)]
