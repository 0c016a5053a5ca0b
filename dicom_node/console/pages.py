"""The pages. They only read; their buttons call the API."""

from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Literal

from fastapi import APIRouter, BackgroundTasks, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from dicom_node import records
from dicom_node.backfill.refetch import sender_of
from dicom_node.console import display, editing, roles
from dicom_node.console.cine import was_read
from dicom_node.console.desk import Desk
from dicom_node.console.studies import read_study
from dicom_node.console.throughput import throughput
from dicom_node.console.troubles import troubles
from dicom_node.console.visit import NamedJob, Visit
from dicom_node.results.kinds import STUDY_DEFAULTS
from dicom_node.results.report import content, markup, tree
from dicom_node.studies import run_id, study_from
from dicom_node.terminal import counted
from engine.errors import RequestError
from engine.findings import study_wording, wording
from storage.errors import StorageError
from storage.queue import states
from storage.records import delivery, history, reviews, worklist
from storage.records.people import Role
from storage.status import failed_jobs

AT_A_GLANCE = 6
_role: ContextVar[Role] = ContextVar("role", default="reader")
"""Of the visitor whose page is being drawn. A macro sees none of a page's own values."""

router = APIRouter(include_in_schema=False)
templates = Environment(
    loader=PackageLoader("dicom_node.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=markup.visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals.update(wording=wording, display=display, states=states)
templates.globals.update(words=study_wording, content=content, tree_svg=tree.tree_svg)
templates.globals["may"] = lambda call: roles.may(_role.get(), call)
templates.globals["sender_of"] = sender_of
templates.tests.update(empty_box=display.is_empty_box, read=was_read)
templates.filters.update(
    counted=counted,
    sentence=wording.sentence,
    **{name: getattr(display, name) for name in ("ago", "clock", "points")},
    **{name: getattr(content, name) for name in ("grade", "person", "study_date")},
)


def render(request: Request, name: str, status_code: int = 200, **values: Any) -> Response:
    config, caller = request.app.state.node.config, request.state.caller
    _role.set(caller.role if caller else "reader")
    html = templates.get_template(f"{name}.html").render(request=request, config=config, **values)
    return HTMLResponse(html, status_code)


@router.get("/")
def overview(request: Request, visit: Visit) -> Response:
    return render(
        request,
        "overview",
        status=visit.operations.status(),
        failed=failed_jobs(visit.store),
        problem=visit.node.why_not_ready(),
        throughput=throughput(visit.store),
        troubles=troubles(visit.store, AT_A_GLANCE),
        latest=history.search_jobs(visit.store, size=AT_A_GLANCE).rows,
        port=visit.node.receiver and visit.node.receiver.port,
    )


@router.get("/studies")
def studies(request: Request, visit: Visit, q: str = "", page: int = 1) -> Response:
    found = history.search_studies(visit.store, q.strip(), page)
    keys = [study.study_key for study in found.rows]
    sent, reviewed = delivery.of_studies(visit.store, keys), worklist.of_studies(visit.store, keys)
    return render(request, "studies", page=found, q=q, sent=sent, reviewed=reviewed)


@router.get("/reviews")
def to_review(request: Request, visit: Visit, page: int = 1) -> Response:
    return render(request, "worklist", page=worklist.worklist(visit.store, page))


@router.get("/reviews/{job_id}")
def go_on_reviewing(visit: Visit, job: NamedJob, afterwards: BackgroundTasks) -> Response:
    study = read_study(visit.store, job.id)
    lesion = study.to_judge()

    @afterwards.add_task
    def load_the_model() -> None:
        with suppress(RequestError, StorageError):
            for run in study.runs[:1]:
                visit.gauge.prepare(visit.projector.file(run), (run.key_frame or 1) - 1)

    path = f"/jobs/{lesion.job_id}#frame-{lesion.frame}" if lesion else f"/studies/{job.id}"
    return RedirectResponse(path, 303)


@router.get("/studies/{job_id}")
def study(request: Request, visit: Visit, job: NamedJob) -> Response:
    visit.note_view(job)
    found = read_study(visit.store, job.id)
    record = study_from(visit.store, job.study_uid, found.runs)
    job_ids = {run_id(run): run.id for run in found.runs}
    return render(
        request,
        "study",
        job=job,
        study=found,
        record=record,
        job_ids=job_ids,
        signer=visit.person,
        revision=reviews.revision(found.runs),
        recipients=reviews.recipients(visit.store, job.study_key),
    )


@router.get("/jobs")
def jobs(
    request: Request,
    visit: Visit,
    q: str = "",
    state: states.JobFilter | Literal[""] = "",
    page: int = 1,
) -> Response:
    found = history.search_jobs(visit.store, q.strip(), state, page)
    return render(request, "jobs", page=found, q=q, state=state)


@router.get("/jobs/{job_id}")
def run(request: Request, visit: Visit, job: NamedJob, draft: str = "") -> Response:
    """With a `draft`, as a drag that is still under way would leave it."""
    visit.note_view(job)
    try:
        cine, why_no_cine = visit.projector.cine(job), None
    except StorageError as error:
        cine, why_no_cine = None, str(error)
    detail, study = history.job_detail(visit.store, job.id), read_study(visit.store, job.id)
    stored, desk = editing.read_review(visit, job), None
    analysis = stored.result if stored else records.read(visit.store, job.id)
    if stored and cine and job.id in [run.id for run in study.runs]:
        signed = reviews.signature_of(visit.store, study.runs)
        desk = Desk(
            stored,
            editing.author(visit),
            signed.name if signed else None,
            study.to_judge(but_not=job.id),
        )
        if draft:
            analysis = editing.drafted(visit, job, stored, draft)
    return render(
        request,
        "run",
        job=job,
        study=study,
        desk=desk,
        cine=cine,
        why_no_cine=why_no_cine,
        analysis=analysis,
        files=visit.files(job),
        detail=detail,
    )


@router.get("/peers")
def peers(request: Request, visit: Visit, edit: str | None = None) -> Response:
    edited = None if edit is None else visit.node.config.peer(edit)
    if edit is not None and not (edited and edited.ae_title):
        raise HTTPException(404, "There is no DICOM peer of that name.")
    return render(
        request,
        "peers",
        status=visit.operations.status(),
        edited=edited,
        config_path=visit.node.config_path,
        kinds=edited.objects if edited else STUDY_DEFAULTS,
        port=visit.node.receiver and visit.node.receiver.port,
    )


@router.get("/audit")
def audit(request: Request, visit: Visit, q: str = "", page: int = 1) -> Response:
    return render(request, "audit", page=history.search_audit(visit.store, q.strip(), page), q=q)


@router.get("/docs")
def api_reference(request: Request) -> Response:
    return render(request, "api", schema=request.app.openapi())
