import pytest

from harness.queue import analyse, arrive, deliver
from storage.errors import StorageError
from storage.queue import jobs
from storage.queue.jobs import Order
from storage.records import history
from storage.status import status


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", [2, 1]),
        ("jane doe", [1]),
        ("100%", [2]),
        ("%", [2]),
        ("_", []),
        ("9.8", [2]),
        ("2", [2]),
        ("' OR 1=1 --", []),
        ("9" * 30, []),
        ("doe\0", [1]),
    ],
)
def test_search_takes_text_as_text(store, text, expected):
    arrive(store, "1.1", patient_name="DOE^JANE")
    arrive(store, "1.7", patient_name="ROE^100%", study_uid="9.8")
    assert [job.id for job in history.search_jobs(store, text).rows] == expected


def test_pages_cover_everything_once(store):
    ids = [arrive(store, f"1.{number}").job_id for number in range(5)]
    pages = [history.search_jobs(store, page=number, size=2) for number in (1, 2, 3)]
    assert [job.id for page in pages for job in page.rows] == ids[::-1]
    assert [page.has_next for page in pages] == [True, True, False]
    with pytest.raises(StorageError, match="no job"):
        history.get_job(store, 10**30)


def test_a_study_counts_each_run_once_and_never_mixes_patients(store):
    first = arrive(store, "1.1").job_id
    analyse(store)
    for origin in ("reanalysis", "measure"):
        jobs.reanalyse(store, first, Order(origin), "admin")
        analyse(store)
    arrive(store, "1.2")
    arrive(store, "1.3", patient_id="P2")
    other, study = history.search_studies(store).rows
    assert (other.patient_id, other.objects) == ("P2", 1)
    assert (study.objects, study.analysed, study.unfinished) == (2, 1, 1)
    assert (study.lesion_count, study.worst_ds_percent) == (1, 70)
    assert len(history.study_of(store, study.job_id)) == 4


def test_status_and_audit_follow_a_run(store):
    arrive(store)
    assert status(store).jobs == {"queued": 1, "running": 0, "held": 0}
    job_id = analyse(store)
    assert status(store).peers["PACS"].pending == 2
    deliver(store)
    totals = status(store).totals
    assert (totals["received"], totals["analysed"], totals["sent"]) == (1, 1, 2)
    trail = history.search_audit(store, str(job_id)).rows[::-1]
    assert [(entry.actor, entry.action, entry.detail) for entry in trail] == [
        ("PACS", "received", "queued"),
        ("node", "sent", "seg to PACS"),
        ("node", "sent", "sr to PACS"),
    ]
