"""Making and repeating work. Results leave the node only where the request says so."""

from typing import Self

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, model_validator

from dicom_node.backfill.refetch import refetch, sender_of
from dicom_node.config.values import Names
from dicom_node.console.api.shapes import Body, Done
from dicom_node.console.visit import NamedJob, Visit
from dicom_node.service.operations import is_disk_full
from dicom_node.terminal import counted
from engine.findings import Box
from storage.errors import StorageError
from storage.spool import create_private, remove

RAW_BODY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
FETCH_TIMEOUT_S = 25
"""Of the PACS's silence. A proxy usually waits a minute, and there may be two tries."""

router = APIRouter(tags=["Acting"])


class Place(Body):
    frame: int = Field(ge=1, description="Counts from 1.")
    box: Box | None = Field(None, description="x0, y0, x1, y1 in the source image's pixels.")

    @model_validator(mode="after")
    def _box_has_area(self) -> Self:
        if self.box and not (self.box[0] < self.box[2] and self.box[1] < self.box[3]):
            raise ValueError("a box needs x0 < x1 and y0 < y1")
        return self


class Reanalysis(Body):
    send: bool = Field(False, description="Send the new results to the peers that the job had.")


class Destinations(Body):
    to: Names = Field((), description="Peers' names. Default: the job's, else `send_results`.")


@router.post(
    "/uploads",
    status_code=202,
    openapi_extra={"requestBody": {"required": True, "content": RAW_BODY}},
)
async def upload(visit: Visit, request: Request) -> Done:
    """Analyses the request's body: a DICOM file, a picture or a clip. Nothing is sent on."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, not a form.")
    if is_disk_full(visit.store, visit.node.config):
        raise HTTPException(507, "The node's disk is full.")
    partial = create_private(visit.store.spool.partial(visit.operations.actor))
    try:
        with partial.open("wb") as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
            if not file.tell():
                raise HTTPException(422, "The file is empty.")
        job_id = await run_in_threadpool(visit.operations.submit, partial)
    finally:
        remove(partial)
    return Done(message=f"Queued as job {job_id}.", job_id=job_id)


@router.post("/jobs/{job_id}/measure", status_code=202)
def measure(visit: Visit, job: NamedJob, place: Place) -> Done:
    """Finds lesions in one frame, or measures the vessel through a box. Nothing is sent on."""
    frame_count = visit.projector.cine(job).frame_count
    if place.frame > frame_count:
        raise HTTPException(422, f"frame: the run has frames 1 to {frame_count}")
    job_id = visit.operations.measure(job.id, place.frame - 1, place.box)
    return Done(message=f"Queued as job {job_id}.", job_id=job_id)


@router.post("/jobs/{job_id}/reanalyse", status_code=202)
def reanalyse(visit: Visit, job: NamedJob, order: Reanalysis | None = None) -> Done:
    """Analyses the whole run again with the present model, as a new job."""
    job_id = visit.operations.reanalyse(job.id, send=bool(order and order.send))
    return Done(message=f"Queued as job {job_id}.", job_id=job_id)


@router.post("/jobs/{job_id}/fetch")
def fetch(visit: Visit, job: NamedJob) -> Done:
    """Asks the peer that sent the run for it again, after retention or a restore removed it."""
    config = visit.node.config
    peer = sender_of(config, job)
    if job.file:
        return Done(message=f"The node holds the run of job {job.id}.")
    if peer is None:
        raise HTTPException(409, "The run did not come from a peer that has a port.")
    # C-GET needs nothing of the PACS's configuration, but not every PACS offers it.
    try:
        return Done(message=refetch(visit.operations, job, peer, False, FETCH_TIMEOUT_S))
    except StorageError:
        if peer not in config.callers:
            raise
    return Done(message=refetch(visit.operations, job, peer, True, FETCH_TIMEOUT_S))


@router.post("/jobs/{job_id}/resend")
def resend(visit: Visit, job: NamedJob, order: Destinations | None = None) -> Done:
    """Sends the job's stored objects, with their UIDs unchanged."""
    count = visit.operations.resend(job.id, order.to if order else ())
    return Done(message=f"Sending {counted(count, 'object')}.")


@router.post("/jobs/{job_id}/retry")
def retry(visit: Visit, job: NamedJob) -> Done:
    """Runs a held or failed job again, or tries a finished job's open deliveries now."""
    visit.operations.retry(job.id)
    return Done(message=f"Trying job {job.id} again.")


@router.post("/jobs/{job_id}/dismiss")
def dismiss(visit: Visit, job: NamedJob, peer: str | None = None) -> Done:
    """Gives up a held job, or else its failed deliveries, or else those that wait."""
    visit.operations.dismiss(job.id, peer)
    return Done(message=f"Dismissed job {job.id}.")


@router.post("/deliveries/retry")
def retry_deliveries(visit: Visit) -> Done:
    """Tries every failed or waiting delivery now."""
    count = visit.operations.retry_deliveries()
    return Done(message=f"Trying {counted(count, 'object')} again.")
