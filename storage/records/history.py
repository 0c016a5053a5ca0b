"""Searching and reading what the store holds. Lists are paged: exact matches, then the newest."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa

from storage.errors import StorageError
from storage.queue import outbox
from storage.queue.states import OPEN_DELIVERIES, OPEN_JOBS
from storage.records import delivery, search
from storage.records.current import is_current
from storage.schema import Row, audit, deliveries, instances, jobs, lesions, results
from storage.search_text import SEARCHED
from storage.store import Store

PAGE_SIZE = 50
_LARGEST_ID = 2**31 - 1
_SUMMED = ("lesion_count", "occlusion_count", "left_out_count")


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    number: int
    """Counts from 1."""
    has_next: bool


@dataclass(frozen=True)
class JobDetail:
    job: Row
    lesions: list[Row]
    results: list[Row]
    deliveries: list[Row]


@cache
def job_rows() -> sa.Select[Any]:
    """Jobs, each with its instance's columns and where its results have got to."""
    about = [column for column in instances.c if column.name not in ("id", "search_text")]
    return sa.select(jobs, *about, *delivery.columns()).join(instances)


def search_jobs(
    store: Store, text: str = "", state: str | None = None, page: int = 1, size: int = PAGE_SIZE
) -> Page:
    """`state` is a job's state, or "undelivered" for jobs with waiting or failed deliveries."""
    query = job_rows()
    if state == "undelivered":
        still_open = deliveries.c.state.in_(OPEN_DELIVERIES)
        query = query.where(
            jobs.c.id.in_(sa.select(results.c.job_id).join(deliveries).where(still_open))
        )
    elif state:
        query = query.where(jobs.c.state == state)
    if not text:
        return page_of(store, query.order_by(jobs.c.id.desc()), page, size)
    is_the_job = jobs.c.id == _as_id(text)
    order = is_the_job.desc(), search.names_exactly(text).desc(), jobs.c.id.desc()
    # Sorting whole rows would look up the deliveries of every job that matches.
    job = jobs.alias()
    of_runs = sa.select(job.c.id).where(job.c.instance_id.in_(search.matching(store, text)))
    matching = of_runs.union(sa.select(sa.literal(_as_id(text))))
    ids = query.with_only_columns(jobs.c.id).where(jobs.c.id.in_(matching))
    found = page_of(store, ids.order_by(*order), page, size)
    listed = query.where(jobs.c.id.in_([job.id for job in found.rows])).order_by(*order)
    return Page(store.rows(listed), found.number, found.has_next)


def search_studies(store: Store, text: str = "", page: int = 1, size: int = PAGE_SIZE) -> Page:
    """One row for each study, with figures from each run's current job."""
    later = instances.alias()
    is_latest = ~sa.exists().where(
        later.c.study_key == instances.c.study_key, later.c.id > instances.c.id
    )
    latest = sa.select(instances.c.id).where(is_latest)
    order = [*([search.names_exactly(text).desc()] if text else []), instances.c.id.desc()]
    latest = latest.where(instances.c.id.in_(search.matching(store, text))) if text else latest
    found = page_of(store, latest.order_by(*order), page, size)

    # `is_current` speaks of the table itself, so the study's newest object takes the alias.
    newest = instances.alias()
    members = (
        sa.select(newest.c.id.label("newest_id"), jobs, is_current().label("is_current"))
        .select_from(newest)
        .join(instances, instances.c.study_key == newest.c.study_key)
        .join(jobs, jobs.c.instance_id == instances.c.id)
        .where(newest.c.id.in_([row.id for row in found.rows]), jobs.c.origin != "measure")
        .subquery()
    )
    job, counts = members.c, members.c.is_current
    about = ("study_key", "study_uid", "issuer", *SEARCHED, "received_at")
    summary = (
        sa.select(
            *(instances.c[name] for name in about),
            sa.func.count().filter(counts).label("objects"),
            sa.func.count().filter(counts, job.state == "analysed").label("analysed"),
            sa.func.count().filter(job.state.in_(OPEN_JOBS)).label("unfinished"),
            sa.func.count().filter(counts, job.state == "failed").label("failed"),
            *(sa.func.coalesce(sa.func.sum(job[x]).filter(counts), 0).label(x) for x in _SUMMED),
            sa.func.max(job.worst_ds_percent).filter(counts).label("worst_ds_percent"),
            sa.func.max(job.id).label("job_id"),
        )
        .join_from(instances, members, job.newest_id == instances.c.id)
        .group_by(instances.c.id)
        .order_by(*order)
    )
    return Page(store.rows(summary), found.number, found.has_next)


def study_of(store: Store, job_id: int) -> list[Row]:
    """Every job of the study that this job belongs to, oldest first.

    At most one job of each run `is_current`.
    """
    job = get_job(store, job_id)
    return store.rows(
        job_rows()
        .add_columns(is_current().label("is_current"))
        .where(instances.c.study_key == job.study_key)
        .order_by(jobs.c.id)
    )


def get_job(store: Store, job_id: int) -> Row:
    job = store.row(job_rows().where(jobs.c.id == _as_id(str(job_id))))
    if job is None:
        raise StorageError(f"There is no job {job_id}.")
    return job


def job_detail(store: Store, job_id: int) -> JobDetail:
    return JobDetail(
        get_job(store, job_id),
        store.rows(sa.select(lesions).filter_by(job_id=job_id).order_by(lesions.c.number)),
        store.rows(outbox.objects_of(job_id)),
        store.rows(outbox.detailed().where(jobs.c.id == job_id).order_by(deliveries.c.id)),
    )


def search_audit(store: Store, text: str = "", page: int = 1, size: int = PAGE_SIZE) -> Page:
    query = sa.select(audit).order_by(audit.c.id.desc())
    if job_id := _as_id(text):
        query = query.filter_by(job_id=job_id)
    elif text:
        is_by = search.spells(store, text, audit.c.actor)
        query = query.where(is_by | search.contains(text, audit.c.action, audit.c.detail))
    return page_of(store, query, page, size)


def page_of(
    store: Store, query: sa.Select[Any] | sa.CompoundSelect[Any], number: int, size: int
) -> Page:
    # One row too many shows whether a page follows, without counting the history.
    number = min(max(number, 1), _LARGEST_ID)
    rows = store.rows(query.offset((number - 1) * size).limit(size + 1))
    return Page(rows[:size], number, len(rows) > size)


def _as_id(text: str) -> int:
    """The number that the text spells, with or without "Job", or 0, which no row has."""
    text = text.lower().removeprefix("job").strip()
    is_id = text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= _LARGEST_ID
    return int(text) if is_id else 0
