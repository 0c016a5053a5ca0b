"""An analysis on its way into the store and out. The columns that lists read are derived here."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import structlog

from dicom_node.tables import lesion_values
from engine.findings import Analysis, Lesion, review, severity, wording
from engine.findings.review import Edit
from storage import analyses, edits
from storage.schema import LESION_FACTS, LESION_FIGURES, Row
from storage.store import Store

log = structlog.get_logger()
# Each step of a drag reads its run's record and edits again.
parsed = lru_cache(4)(Analysis.from_json)
_parsed_edit = lru_cache(128)(Edit.from_json)


def entry(own: Analysis, stored_edits: Sequence[Row] = ()) -> analyses.Entry:
    """The record stays the software's own. The columns are those of the reviewed result."""
    analysis = review.apply(own, _edits(stored_edits))
    lesions = analysis.lesions
    counts = {
        "lesion_count": len(lesions),
        "occlusion_count": sum(lesion.kind == "possible occlusion" for lesion in lesions),
        "left_out_count": len(analysis.hidden_stenoses),
    }
    measured = [lesion.ds_percent for lesion in lesions if lesion.ds_percent is not None]
    summary = {
        "reason": wording.why_not_analysed(analysis),
        "key_frame": None if analysis.key_index is None else analysis.key_index + 1,
        "model": analysis.model,
        "worst_ds_percent": max(measured, default=None),
        "severity": max(map(severity, lesions), default=None),
        "last_edit_id": stored_edits[-1].id if stored_edits else None,
        "reviewed_by": ", ".join(analysis.reviewers) or None,
        **(counts if analysis.status == "analysed" else dict.fromkeys(counts)),
    }
    rows = [_row(analysis, x) for x in lesions]
    return analyses.Entry(own.to_json(), summary, rows, partial(entry, own))


def read(store: Store, job_id: int) -> Analysis | None:
    """The software's own analysis.

    None for a job that has not ended, or whose result.json was gone before records were kept.
    """
    record = analyses.record_of(store, job_id)
    return None if record is None else _readable(job_id, record)


def reviewed(store: Store, job_id: int) -> Analysis | None:
    """The job's analysis with its run's review applied. Whatever shows a result asks here."""
    analysis = read(store, job_id)
    return analysis and review.apply(analysis, edits_of(store, job_id))


def edits_of(store: Store, job_id: int) -> list[Edit]:
    """Those of the job's run, oldest first, undone ones included."""
    with store.engine.connect() as db:
        return _edits(edits.of_job(db, job_id))


def _edits(stored: Sequence[Row]) -> list[Edit]:
    return [_parsed_edit(row.record, row.id) for row in stored]


def index_migrated(store: Store) -> None:
    while page := analyses.to_index(store):
        found = {row.job_id: _readable(row.job_id, row.record) for row in page}
        analyses.put_indexed(store, {job: entry(x) if x else None for job, x in found.items()})


def _row(analysis: Analysis, lesion: Lesion) -> dict[str, Any]:
    values = lesion_values(analysis, lesion) | {"uid": lesion.id, "severity": severity(lesion)}
    values |= {"review": lesion.verdict, "score": None if lesion.is_persons else lesion.score}
    return {name: values[name] for name in (*LESION_FACTS, *LESION_FIGURES, "severity")}


def _readable(job_id: int, record: str) -> Analysis | None:
    try:
        return parsed(record)
    except ValueError:
        log.exception("record unreadable", job=job_id)
        return None
