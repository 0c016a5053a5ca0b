"""The lesions of a chosen set of runs, read a page at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import sqlalchemy as sa

from storage.records.current import is_current
from storage.records.reviews import is_run
from storage.schema import LESION_FACTS, LESION_FIGURES, Row, instances, jobs, lesions, studies
from storage.store import Store

JOBS_A_PAGE = 500


@dataclass(frozen=True)
class Cohort:
    since: date | None = None
    until: date | None = None
    """Study dates, both included. With either, studies that have no date are left out."""
    patient_ids: Collection[str] | None = None
    job_ids: Collection[int] | None = None
    """Exactly these jobs, analysed or not, instead of each analysed run's current one."""
    min_ds_percent: float | None = None
    """A possible occlusion has no DS, and passes any."""
    with_clear_runs: bool = False
    """Adds a row without a lesion for each run that has none to show."""

    def has_patient(self, patient_id: str) -> bool:
        """Asked of each row, as a list of patients may be longer than a statement can hold."""
        return self.patient_ids is None or patient_id in self.patient_ids


def lesion_rows(store: Store, cohort: Cohort) -> Iterator[Row]:
    """By job and lesion number. No transaction stays open while the caller works."""
    chosen, after = _chosen_jobs(cohort).order_by(jobs.c.id).limit(JOBS_A_PAGE), 0
    while page := store.rows(chosen.where(jobs.c.id > after)):
        after = page[-1].id
        ids = [job.id for job in page if cohort.has_patient(job.patient_id)]
        yield from store.rows(_lesions(cohort).where(jobs.c.id.in_(ids)))


def reviewed_runs(store: Store, cohort: Cohort) -> list[Row]:
    """The current job of each analysed run that someone has edited or signed."""
    about = (instances.c.file, instances.c.study_key, studies.c.patient_key)
    query = _chosen_jobs(cohort).add_columns(*about).join_from(instances, studies)
    found = store.rows(query.where(jobs.c.reviewed_by.is_not(None) | (jobs.c.signature_id > 0)))
    return [job for job in found if cohort.has_patient(job.patient_id)]


def _chosen_jobs(cohort: Cohort) -> sa.Select[Any]:
    # As an expression the state cannot tempt the planner away from the order by job.
    is_analysed = (jobs.c.state + "") == "analysed"
    # A person may have found a lesion in a run that the software skipped.
    is_analysed |= jobs.c.lesion_count > 0
    query = sa.select(jobs.c.id, instances.c.patient_id).join_from(jobs, instances)
    if cohort.job_ids is None:
        query = query.where(is_analysed, is_current())
    else:
        query = query.where(jobs.c.id.in_(cohort.job_ids), is_run())
    if cohort.since or cohort.until:
        days = (cohort.since or date.min, cohort.until or date.max)
        first, last = (day.isoformat().replace("-", "") for day in days)
        # Old equipment writes 1999.12.31.
        query = query.where(sa.func.replace(instances.c.study_date, ".", "").between(first, last))
    return query


def _lesions(cohort: Cohort) -> sa.Select[Any]:
    shown = lesions.c.job_id == jobs.c.id
    if cohort.min_ds_percent is not None:
        shown &= lesions.c.severity >= cohort.min_ds_percent
    of_run = (
        *("patient_id", "patient_name", "accession_number", "study_date", "study_uid"),
        *("sop_instance_uid", "label", "frames"),
    )
    return (
        sa.select(
            _first_object_of_patient().label("patient"),
            _first_object_of_study().label("study"),
            jobs.c.id.label("job"),
            *(jobs.c[name] for name in ("state", "origin", "model", "key_frame")),
            *(jobs.c[name] for name in ("lesion_count", "left_out_count", "reviewed_by")),
            instances.c.study_key,
            jobs.c.signature_id,
            *(instances.c[name] for name in of_run),
            lesions.c.number.label("lesion"),
            *(lesions.c[name] for name in (*LESION_FACTS, *LESION_FIGURES)),
        )
        .select_from(jobs.join(instances).join(lesions, shown, isouter=cohort.with_clear_runs))
        .order_by(jobs.c.id, lesions.c.number)
    )


def _first_object_of_patient() -> sa.ScalarSelect[Any]:
    own, theirs, other = studies.alias(), studies.alias(), instances.alias()
    return _first(
        other,
        instances.c.patient_id != "",
        own.c.id == instances.c.study_key,
        theirs.c.patient_key == own.c.patient_key,
        other.c.study_key == theirs.c.id,
    )


def _first_object_of_study() -> sa.ScalarSelect[Any]:
    other = instances.alias()
    return _first(other, instances.c.study_uid != "", other.c.study_key == instances.c.study_key)


def _first(other: sa.FromClause, *alike: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
    """A number that groups rows as the identifier does, and means nothing outside this store."""
    # The sum keeps the planner from walking the whole table in the order of ids.
    return sa.select(sa.func.min(other.c.id + 0)).where(*alike).scalar_subquery()
