"""An analysis on its way into the store and out. The columns that lists read are derived here."""

from typing import Any

import structlog

from dicom_node.tables import lesion_values
from engine.findings import Analysis, Lesion, severity, wording
from storage import analyses
from storage.schema import LESION_FACTS, LESION_FIGURES
from storage.store import Store

log = structlog.get_logger()


def entry(analysis: Analysis) -> analyses.Entry:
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
        **(counts if analysis.status == "analysed" else dict.fromkeys(counts)),
    }
    return analyses.Entry(analysis.to_json(), summary, [_row(analysis, x) for x in lesions])


def read(store: Store, job_id: int) -> Analysis | None:
    """None for a job that has not ended, or whose result.json was gone before records were kept."""
    record = analyses.record_of(store, job_id)
    return None if record is None else _parsed(job_id, record)


def index_migrated(store: Store) -> None:
    while page := analyses.to_index(store):
        found = {row.job_id: _parsed(row.job_id, row.record) for row in page}
        analyses.put_indexed(store, {job: entry(x) if x else None for job, x in found.items()})


def _row(analysis: Analysis, lesion: Lesion) -> dict[str, Any]:
    values = lesion_values(analysis, lesion) | {"uid": lesion.id, "severity": severity(lesion)}
    return {name: values[name] for name in (*LESION_FACTS, *LESION_FIGURES, "severity")}


def _parsed(job_id: int, record: str) -> Analysis | None:
    try:
        return Analysis.from_json(record)
    except ValueError:
        log.exception("record unreadable", job=job_id)
        return None
