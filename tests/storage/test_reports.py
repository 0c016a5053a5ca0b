"""The wait for a study's report, and what makes a worker's report void."""

from datetime import timedelta

import pytest

from harness.queue import NOT_READ, analyse, arrive, deliver, write_objects
from storage import erasure, retention, schema
from storage.queue import jobs, renderings, reports, study_runs
from storage.queue.jobs import Order
from storage.spool import remove

BY_STUDY = Order(destinations={"PACS": ("study",)})


@pytest.fixture
def study(store):
    for uid in ("1.1", "1.2"):
        arrive(store, uid, BY_STUDY, uid.encode())
        analyse(store)


def finish(store, reporting):
    folder, made = write_objects(store, ["sr"])
    content = study_runs.content(reporting.runs, ["sr"])
    is_kept = reports.finish(store, reporting, ["sr"], content, made, folder)
    remove(folder)
    return is_kept


def test_a_study_waits_until_it_is_quiet_and_analysed_and_is_then_reported_once(store, study):
    assert reports.claim(store, "node", 3600) is None
    assert renderings.claim(store, "node") is None and deliver(store) == []
    assert retention.apply_retention(store, timedelta(0)) == 0
    arrive(store, "1.3", BY_STUDY, b"third")
    assert reports.claim(store, "node", 0) is None
    analyse(store, NOT_READ)
    reporting = reports.claim(store, "node", 0)
    assert [run.state for run in reporting.runs] == ["analysed", "analysed", "failed"]
    assert reports.claim(store, "other", 0) is None
    assert finish(store, reporting) and not finish(store, reporting)
    assert [x.kind for x in deliver(store)] == ["study_sr"]
    assert reports.claim(store, "node", 0) is None
    assert retention.apply_retention(store, timedelta(0)) == 3
    assert list(store.spool.names()) == []


def test_a_clock_that_was_a_year_ahead_holds_no_report_back(store, study):
    with store.transaction() as db:
        db.execute(schema.instances.update(), {"kept_at": schema.now() + timedelta(days=365)})
    assert reports.claim(store, "node", 120)


CHANGES = {
    "late run": lambda store: arrive(store, "1.3", BY_STUDY, b"third"),
    "moved": lambda store: arrive(store, "1.1", BY_STUDY, b"1.1", patient_id="P2"),
    "renamed": lambda store: arrive(store, "1.1", BY_STUDY, b"1.1", patient_name="Right"),
    "erased run": lambda store: erasure.erase_run(store, 1, "test"),
    "erased patient": lambda store: erasure.erase_patient(store, "P1", "test"),
    "dismissed": lambda store: [jobs.dismiss(store, job, "test") for job in (1, 2)],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_report_is_void_if_its_study_changed_while_it_was_made(store, study, change):
    reporting = reports.claim(store, "node", 0)
    CHANGES[change](store)
    assert not finish(store, reporting)
    assert deliver(store) == [] and not list(store.spool.root.glob("results/*/*/study-*"))


def test_a_report_stays_back_while_a_copy_that_may_correct_any_of_its_runs_waits(store, study):
    assert finish(store, reports.claim(store, "node", 0))
    arrive(store, "1.1", BY_STUDY, b"1.1", encoding="other", patient_id="P2")
    assert deliver(store) == []
