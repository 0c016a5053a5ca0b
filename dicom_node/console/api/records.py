"""Reading: status, studies, jobs, frames, files and the audit trail."""

import json
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse

from dicom_node.console import studies
from dicom_node.console.api import shapes
from dicom_node.console.cine import was_read
from dicom_node.console.visit import NamedJob, Visit, Visitor
from dicom_node.export import lesions_csv
from dicom_node.studies import files_of, study_from
from engine.findings import study_layout
from storage import analyses
from storage.queue.states import JobFilter
from storage.records import history
from storage.records.cohort import Cohort

MEDIA_TYPES = {".dcm": "application/dicom", ".json": "application/json", ".png": "image/png"}

router = APIRouter(tags=["Reading"])


@router.get("/status", response_model=shapes.Status)
def status(visit: Visit) -> Any:
    """The queue, totals, peers, nodes and disk."""
    return visit.operations.status()


@router.get("/studies", response_model=shapes.Page[shapes.StudySummary])
def list_studies(visit: Visit, q: str = "", page: int = 1) -> Any:
    """Newest first. `q` matches name, patient ID, accession number, date, sender or a UID."""
    return history.search_studies(visit.store, q.strip(), page)


@router.get("/studies/{job_id}", response_model=shapes.Study)
def study(visit: Visit, job: NamedJob) -> Any:
    """The study that this job belongs to."""
    visit.note_view(job)
    return studies.read_study(visit.store, job.id)


@router.get("/studies/{job_id}/lesions.csv", response_class=Response)
def study_csv(visit: Visit, job: NamedJob) -> Response:
    """The study's runs and lesions, for a spreadsheet."""
    runs = studies.read_study(visit.store, job.id).runs
    return _csv(visit, job.id, [run.id for run in runs], f"study-{job.id}-lesions.csv")


@router.get("/studies/{job_id}/study.json", response_class=Response)
def study_record(visit: Visit, job: NamedJob) -> Response:
    """The study's lesions joined across its runs, as `analyze` writes them."""
    visit.note_view(job)
    record = study_from(visit.store, job.study_uid, studies.read_study(visit.store, job.id).runs)
    return Response(study_layout.to_json(record), media_type="application/json")


@router.get("/studies/{job_id}/report.pdf", response_class=Response)
def study_report(visit: Visit, job: NamedJob) -> Response:
    """The study's report, as it stands now."""
    runs = studies.read_study(visit.store, job.id).runs
    # A run that hangs a worker would hang the report too.
    files = files_of(visit.store, (run for run in runs if was_read(run)))
    pdf = visit.projector.report(job, study_from(visit.store, job.study_uid, runs), files)
    visit.operations.note("download", job.id, "report.pdf")
    disposition = f'attachment; filename="study-{job.id}-report.pdf"'
    return Response(pdf, media_type="application/pdf", headers={"Content-Disposition": disposition})


@router.get("/jobs", response_model=shapes.Page[shapes.Job])
def list_jobs(visit: Visit, q: str = "", state: JobFilter | None = None, page: int = 1) -> Any:
    """Newest first. `q` is as for studies, or a job's number."""
    return history.search_jobs(visit.store, q.strip(), state, page)


@router.get("/jobs/{job_id}", response_model=shapes.JobDetail)
def job_detail(visit: Visit, job: NamedJob) -> Any:
    """The job with its result, deliveries and files."""
    visit.note_view(job)
    record = analyses.record_of(visit.store, job.id)
    return {
        "job": job,
        "result": record and json.loads(record),
        "deliveries": history.job_detail(visit.store, job.id).deliveries,
        "files": list(visit.files(job)),
    }


@router.get("/jobs/{job_id}/frames/{number}", response_class=Response)
def frame(visit: Visit, job: NamedJob, number: int, thumbnail: bool = False) -> Response:
    """One frame as a JPEG, for display only. Frames count from 1."""
    cine = visit.projector.cine(job)
    if not 1 <= number <= cine.frame_count:
        raise HTTPException(404, f"The run has frames 1 to {cine.frame_count}.")
    visit.note_view(job)
    return Response(visit.projector.jpeg(job, number - 1, thumbnail), media_type="image/jpeg")


@router.get("/jobs/{job_id}/lesions.csv", response_class=Response)
def job_csv(visit: Visit, job: NamedJob) -> Response:
    """The job's lesions, for a spreadsheet."""
    return _csv(visit, job.id, [job.id], f"job-{job.id}-lesions.csv")


@router.get("/jobs/{job_id}/files/{name}", response_class=FileResponse)
def result_file(visit: Visit, job: NamedJob, name: str) -> Response:
    """One of the job's `files`, such as seg.dcm, sr.dcm, picture.png or result.json."""
    path = visit.files(job).get(name)
    if path is None:
        raise HTTPException(404, f"Job {job.id} has no such file.")
    visit.operations.note("download", job.id, path.name)
    media_type = MEDIA_TYPES.get(path.suffix)
    return FileResponse(path, filename=f"job-{job.id}-{path.name}", media_type=media_type)


@router.get("/audit", response_model=shapes.Page[shapes.AuditEntry])
def audit(visit: Visit, q: str = "", page: int = 1) -> Any:
    """Newest first. `q` is a job's number, or text in the actor, action or detail."""
    return history.search_audit(visit.store, q.strip(), page)


def _csv(visit: Visitor, asked_id: int, job_ids: list[int], name: str) -> Response:
    visit.operations.note("download", asked_id, name)
    cohort = Cohort(job_ids=job_ids, with_clear_runs=True)
    # Excel reads UTF-8 only after a byte order mark.
    content = "".join(lesions_csv(visit.store, cohort, identified=True)).encode("utf-8-sig")
    disposition = f'attachment; filename="{name}"'
    return Response(content, media_type="text/csv", headers={"Content-Disposition": disposition})
