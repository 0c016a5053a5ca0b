"""How far each study's review has got, and which studies to review first."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from storage.queue.states import BUSY_JOBS
from storage.records.current import is_current
from storage.records.history import PAGE_SIZE, Page, page_of
from storage.records.reviews import is_run
from storage.schema import Row, instances, jobs, signatures
from storage.store import Store

_ABOUT = ("patient_id", "patient_name", "accession_number", "study_date", "received_at")
_SUMMED = ("lesion_count", "occlusion_count", "left_out_count")
_CLEAR = -100
"""Below any lesion's severity."""


def worklist(store: Store, page: int = 1, size: int = PAGE_SIZE) -> Page:
    """The studies of which the node still holds a run: unsigned ones first, and then the worst."""
    run = instances.alias()
    held = sa.select(run.c.study_key).where(run.c.kept_at.is_not(None))
    found = _studies(held).subquery()
    query = sa.select(found, *(instances.c[name] for name in _ABOUT))
    query = query.join_from(found, instances, instances.c.id == found.c.newest_id)
    # A study whose runs were all skipped has nothing to sign, and must not wait for ever.
    is_open = found.c.analysed + found.c.failed + found.c.unfinished + found.c.lesion_count > 0
    order = found.c.signed_by.is_not(None) | ~is_open, found.c.severity.desc(), found.c.newest_id
    return page_of(store, query.order_by(*order), page, size)


def of_studies(store: Store, study_keys: Collection[int]) -> dict[int, Row]:
    return {study.study_key: study for study in store.rows(_studies(study_keys))}


def _studies(study_keys: Collection[int] | sa.Select[Any]) -> sa.Select[*tuple[Any, ...]]:
    count = sa.func.count
    is_signed = count(jobs.c.signature_id) == count()
    return (
        sa.select(
            instances.c.study_key,
            sa.func.max(instances.c.id).label("newest_id"),
            sa.func.max(jobs.c.id).label("job_id"),
            count().label("runs"),
            count().filter(jobs.c.state == "analysed").label("analysed"),
            count().filter(jobs.c.state.in_(("failed", "held"))).label("failed"),
            count().filter(jobs.c.state.in_(BUSY_JOBS)).label("unfinished"),
            *(sa.func.coalesce(sa.func.sum(jobs.c[x]), 0).label(x) for x in _SUMMED),
            sa.func.max(jobs.c.worst_ds_percent).label("worst_ds_percent"),
            sa.func.coalesce(sa.func.max(jobs.c.severity), _CLEAR).label("severity"),
            sa.func.max(jobs.c.reviewed_by).label("reviewed_by"),
            sa.case((is_signed, sa.func.max(signatures.c.name))).label("signed_by"),
        )
        .select_from(jobs.join(instances))
        .outerjoin(signatures, signatures.c.id == jobs.c.signature_id)
        .where(instances.c.study_key.in_(study_keys), is_current(), is_run())
        .group_by(instances.c.study_key)
    )
