"""How far each study's review has got, and which studies to review first.

The table `worklist` holds each study's place. Whatever changes a study leaves a note in
`changed_studies`, by a trigger, and such a study's place is worked out afresh until it is filed.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from storage.queue.states import BUSY_JOBS
from storage.records.current import is_current
from storage.records.history import PAGE_SIZE, Page, page_of
from storage.records.reviews import is_run
from storage.schema import Row, changed_studies, instances, jobs, signatures, studies
from storage.schema import worklist as places
from storage.store import Store

_ABOUT = ("patient_id", "patient_name", "accession_number", "study_date", "received_at")
_SUMMED = ("lesion_count", "occlusion_count", "left_out_count")
_ORDER = ("is_done", "mildness", "newest_id")
_BATCH = 2000
_CLEAR = -100
"""Below any lesion's severity."""


def worklist(store: Store, page: int = 1, size: int = PAGE_SIZE) -> Page:
    """The studies of which the node still holds a run: unsigned ones first, and then the worst."""
    changed = sa.select(changed_studies.c.study_key)
    standing = sa.select(places).where(places.c.study_key.not_in(changed))
    found = page_of(store, standing.union_all(_places(changed)).order_by(*_ORDER), page, size)
    keys = [place.study_key for place in found.rows]
    listed = _studies(keys).subquery()
    query = sa.select(listed, *(instances.c[name] for name in _ABOUT))
    rows = store.rows(query.join_from(listed, instances, instances.c.id == listed.c.newest_id))
    return replace(found, rows=sorted(rows, key=lambda row: keys.index(row.study_key)))


def file_changes(store: Store) -> None:
    """Stores the place of each study that has changed, so that no list has to work it out."""
    key = changed_studies.c.study_key
    changed = sa.select(studies.c.id).where(studies.c.id.in_(sa.select(key))).limit(_BATCH)
    while store.row(sa.select(key)):
        with store.transaction(durable=False) as db:
            db.execute(changed_studies.delete().where(~sa.exists().where(studies.c.id == key)))
            # A study that another node is filing or changing keeps its note until the next time.
            keys = db.scalars(changed.with_for_update(key_share=True, skip_locked=True)).all()
            # The notes go first, so that a change that the places miss still has its own.
            db.execute(changed_studies.delete().where(key.in_(keys)))
            db.execute(places.delete().where(places.c.study_key.in_(keys)))
            db.execute(places.insert().from_select(places.c.keys(), _places(keys)))
        if len(keys) < _BATCH:
            return


def of_studies(store: Store, study_keys: Collection[int]) -> dict[int, Row]:
    return {study.study_key: study for study in store.rows(_studies(study_keys))}


def _places(study_keys: Collection[int] | sa.Select[Any]) -> sa.Select[*tuple[Any, ...]]:
    study, run = _studies(study_keys).subquery().c, instances.alias()
    # A study whose runs were all skipped has nothing to sign, and must not wait for ever.
    is_open = study.analysed + study.failed + study.unfinished + study.lesion_count > 0
    # As an expression the time cannot tempt the planner away from the index by study.
    is_kept = sa.func.coalesce(run.c.kept_at, run.c.kept_at).is_not(None)
    return sa.select(
        study.study_key,
        (study.signed_by.is_not(None) | ~is_open).label("is_done"),
        (-study.severity).label("mildness"),
        study.newest_id,
    ).where(sa.exists().where(run.c.study_key == study.study_key, is_kept))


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
