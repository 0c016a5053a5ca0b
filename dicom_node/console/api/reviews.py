"""Reviewing a run, and signing a study."""

from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter, HTTPException
from pydantic import Field

from dicom_node import reviews
from dicom_node.console.api.shapes import Body, Done, Shape
from dicom_node.console.editing import (
    Review,
    author,
    edit_for,
    extent_of,
    read_review,
    require_inside,
)
from dicom_node.console.studies import read_study
from dicom_node.console.visit import NamedJob, Visit, Visitor
from dicom_node.console.wish import Wish
from engine.findings import Outline, Point, layout, study_wording, wording
from engine.findings.review import Action
from storage.errors import StorageError
from storage.records.reviews import revision, signature_of
from storage.schema import Row

router = APIRouter(tags=["Reviewing"])


class ListedEdit(Shape):
    id: int
    action: Action
    author: str
    at: datetime
    lesion_id: str | None
    undoes: int | None


class RunReview(Shape):
    revision: int = Field(description="Give it as `seen` with your next edit.")
    edits: list[ListedEdit] = Field(description="Oldest first, undone ones included.")
    result: dict[str, Any] = Field(description="The reviewed result, in the form of result.json.")


class Catheter(Shape):
    frame: int
    point: Point = Field(description="Give it with the frame and a `french` size to calibrate.")
    width_px: float
    edges: tuple[Outline, Outline]


class StudyRevision(Shape):
    revision: str = Field(description="Give it as `seen` to sign.")
    signed_by: str | None
    signed_at: datetime | None


class Signing(Body):
    seen: str = Field(description="The study's `revision` as you reviewed it.")


class Judging(Signing):
    action: Literal["accept", "reject"]
    lesion: str = Field(description="Its id in any of its views.")


@router.get("/reviews/{job_id}", response_model=RunReview)
def run_review(visit: Visit, job: NamedJob) -> Any:
    """The edits of this job's run, and the result that they give."""
    visit.note_view(job)
    return _shown(_review(visit, job))


@router.post("/reviews/{job_id}/edits", response_model=RunReview)
def edit(visit: Visit, job: NamedJob, wish: Wish) -> Any:
    """Adds an edit, or answers 409 if someone else's came first. Nothing is sent on."""
    made = edit_for(visit, job, _review(visit, job), wish)
    reviews.add_edit(visit.store, job.id, wish.seen, made, visit.actor)
    return _shown(_review(visit, job))


@router.get("/reviews/{job_id}/frames/{number}/ready")
def ready(visit: Visit, job: NamedJob, number: int) -> Done:
    """Reads a frame ahead, so that a lesion that is then added there is measured sooner."""
    require_inside(extent_of(visit, job), number, [])
    visit.gauge.prepare(visit.projector.file(job), number - 1)
    return Done(message=f"Frame {number} is ready.")


@router.get("/reviews/{job_id}/catheter")
def catheter(
    visit: Visit, job: NamedJob, frame: int | None = None, x: float = -1, y: float = -1
) -> Catheter:
    """Measures the catheter at `x` and `y` of a frame or, without a frame, proposes one."""
    extent = extent_of(visit, job)
    if frame is not None:
        require_inside(extent, frame, [(x, y)])
    found = visit.gauge.catheter(visit.projector.file(job), (frame - 1, (x, y)) if frame else None)
    width_px, frame = found.width.length_px(extent.pixel_aspect), found.width.frame_index + 1
    return Catheter(frame=frame, point=found.point, width_px=width_px, edges=found.edges)


@router.post("/studies/{job_id}/edits")
def judge(visit: Visit, job: NamedJob, wish: Judging) -> Done:
    """Accepts or rejects a lesion in all its views at once. Nothing is sent on."""
    count = reviews.judge_everywhere(
        visit.store, job.id, wish.seen, wish.action, wish.lesion, author(visit), visit.actor
    )
    return Done(message=f"{wish.action.capitalize()}ed in {wording.counted(count, 'view')}.")


@router.get("/studies/{job_id}/signature", response_model=StudyRevision)
def signature(visit: Visit, job: NamedJob) -> Any:
    """Who has signed the study as it stands, if anyone has."""
    runs = read_study(visit.store, job.id).runs
    signed = signature_of(visit.store, runs)
    who = {"signed_by": signed and signed.name, "signed_at": signed and signed.at}
    return who | {"revision": revision(runs)}


@router.post("/studies/{job_id}/signature")
def sign(visit: Visit, job: NamedJob, signing: Signing) -> Done:
    """Accepts the lesions that no one has judged, signs, and sends the study's report again."""
    if visit.person is None:
        raise HTTPException(403, "Signing needs your own account, not the node's secret.")
    peers = reviews.sign(visit.store, job.id, signing.seen, visit.person.name, visit.actor)
    sent = f"The report is on its way to {study_wording.listed(peers)}" if peers else ""
    return Done(message=f"Signed. {sent or 'No peer gets this study'}.")


def _review(visit: Visitor, job: Row) -> Review:
    found = read_review(visit, job)
    if found is None:
        raise StorageError(f"Job {job.id} has no analysis of a whole run to review.")
    return found


def _shown(found: Review) -> dict[str, Any]:
    edits = [vars(x) | {"lesion_id": x.lesion and x.lesion.id} for x in found.edits]
    return {"revision": found.revision, "edits": edits, "result": layout.to_dict(found.result)}
