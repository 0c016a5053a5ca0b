"""A study from the store: each run's view, and its analysis or why it has none."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dicom_node import records
from dicom_node.reading.support import ENHANCED_XA, XA
from engine.findings import Analysis, study_layout
from engine.findings.review import Signature
from engine.findings.sighting import StudyRun
from engine.findings.study import Study, is_run
from engine.findings.view import View
from storage.queue.states import BUSY_JOBS
from storage.records import reviews
from storage.schema import Row
from storage.store import Store


def study_from(store: Store, study_uid: str, jobs: Sequence[Row]) -> Study:
    """As reviewed, from one job for each run. Those that still wait are left out."""
    runs = ((job, _analysis(store, job)) for job in jobs if job.state not in BUSY_JOBS)
    read = tuple(StudyRun(_view(job), x) for job, x in runs if x and is_run(x))
    if not (signed := reviews.signature_of(store, jobs)):
        return Study(study_uid, read)
    elsewhere = reviews.runs_signed(store, signed) - sum(x.signature_id == signed.id for x in jobs)
    return Study(study_uid, read, Signature(signed.name, signed.at, max(elsewhere, 0)))


def files_of(store: Store, jobs: Iterable[Row]) -> dict[str, Path]:
    """The last says who the patient is, so a correction follows a run that merely came later."""
    held = sorted((x for x in jobs if x.file), key=lambda x: ((x.version or 0) > 1, x.kept_at))
    return {run_id(job): store.spool.path(job.file) for job in held}


def run_id(job: Row) -> str:
    """An uploaded picture has no UID."""
    return job.sop_instance_uid or f"job {job.id}"


def _analysis(store: Store, job: Row) -> Analysis | None:
    if analysis := records.reviewed(store, job.id):
        return analysis
    if job.state == "skipped":
        is_cine = job.sop_class_uid in (XA, ENHANCED_XA)
        return Analysis("skipped", "other", detail=job.reason) if is_cine else None
    gone = "its findings are no longer held" if job.state == "analysed" else job.reason
    return Analysis("failed", "fault", detail=gone)


def _view(job: Row) -> View:
    if job.view and job.sop_instance_uid:
        return study_layout.view_from_json(job.view)

    def stated(positive: str, negative: str = "-") -> int | None:
        """A run that the first release received has only its label."""
        found = re.search(rf"\b(?:({negative})|{positive}) ?(\d+)", job.label)
        return int(found[2]) * (-1 if found[1] else 1) if found else None

    angles = stated("LAO", "RAO"), stated("CRA", "CAU")
    return View(run_id(job), stated("S"), stated("I"), angles=(angles,))
