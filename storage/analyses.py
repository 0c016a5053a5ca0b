"""Each job's analysis, as text that storage never reads, and the columns derived from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from storage import edits
from storage.schema import Row, analyses, jobs, lesions
from storage.store import Store

PAGE_SIZE = 200


@dataclass(frozen=True)
class Entry:
    record: str
    summary: Mapping[str, Any]
    """Columns of `schema.jobs`."""
    lesions: Sequence[Mapping[str, Any]] = ()
    """Rows for `schema.lesions`, worst first, without job and number."""
    with_edits: "Callable[[Sequence[Row]], Entry] | None" = None
    """Gives the same record, with the columns that it has after these edits of its run."""


def put(db: sa.Connection, job_id: int, entry: Entry) -> None:
    """Replaces whatever the job had, unless it has been erased."""
    if entry.with_edits and (made := edits.of_job(db, job_id)):
        entry = entry.with_edits(made)
    if not db.execute(jobs.update().filter_by(id=job_id), entry.summary).rowcount:
        return
    _delete(db, job_id)
    db.execute(analyses.insert(), {"job_id": job_id, "is_indexed": True, "record": entry.record})
    for number, lesion in enumerate(entry.lesions, 1):
        db.execute(lesions.insert(), {**lesion, "job_id": job_id, "number": number})


def forget(db: sa.Connection, job_id: int) -> None:
    """For a job that is to run again, whose new result no one has signed."""
    db.execute(jobs.update().filter_by(id=job_id), {"signature_id": None})
    _delete(db, job_id)


def _delete(db: sa.Connection, job_id: int) -> None:
    for table in (analyses, lesions):
        db.execute(table.delete().filter_by(job_id=job_id))


def record_of(store: Store, job_id: int) -> str | None:
    found = store.row(sa.select(analyses.c.record).filter_by(job_id=job_id))
    return found.record if found else None


def to_index(store: Store) -> list[Row]:
    """Some of the records whose columns a migration has left to be derived."""
    return store.rows(sa.select(analyses).filter_by(is_indexed=False).limit(PAGE_SIZE))


def put_indexed(store: Store, entries: Mapping[int, Entry | None]) -> None:
    """By job. With None, the job keeps the record and the columns that it has."""
    with store.transaction() as db:
        for job_id, entry in sorted(entries.items()):
            if entry:
                put(db, job_id, entry)
            else:
                db.execute(analyses.update().filter_by(job_id=job_id), {"is_indexed": True})
