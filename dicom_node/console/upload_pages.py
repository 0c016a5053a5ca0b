"""The upload page, and how far its jobs have got."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from dicom_node.console.pages import render
from dicom_node.console.visit import Visit
from storage.records import history
from storage.schema import jobs

router = APIRouter(include_in_schema=False)

JobIds = Annotated[list[Annotated[int, Field(ge=1, lt=2**31)]], Query(max_length=50)]


@router.get("/upload")
def upload(request: Request) -> Response:
    return render(request, "upload")


@router.get("/upload/jobs")
def upload_jobs(request: Request, visit: Visit, job: JobIds) -> Response:
    found = visit.store.rows(history.job_rows().where(jobs.c.id.in_(job)))
    return render(request, "upload_jobs", jobs=found)
