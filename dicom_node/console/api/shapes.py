"""What the API answers. These name the fields that leave the node; no stored path is among them."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from engine.findings import LesionKind
from engine.findings.lesion import Verdict
from storage.queue.states import DeliveryState, JobState
from storage.status import PeerStatus

Item = TypeVar("Item")


class Body(BaseModel):
    """Of a request."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Shape(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Page(Shape, Generic[Item]):
    rows: list[Item]
    number: int
    has_next: bool


class Identified(Shape):
    patient_id: str
    patient_name: str
    accession_number: str
    study_uid: str
    study_date: str
    source: str
    received_at: datetime


class Job(Identified):
    id: int
    instance_id: int = Field(description="The run, which several jobs may share.")
    sop_instance_uid: str
    label: str
    frames: int
    state: JobState
    reason: str | None
    origin: str
    key_frame: int | None = Field(description="Counts from 1.")
    lesion_count: int | None
    occlusion_count: int | None = Field(description="Possible occlusions, which have no DS.")
    left_out_count: int | None = Field(description="Stenoses under a raised `min_ds_percent`.")
    worst_ds_percent: float | None
    reviewed_by: str | None = Field(description="If set, the figures include their edits.")
    model: str | None
    created_at: datetime
    finished_at: datetime | None
    delivery_waiting: bool
    delivery_failed: bool
    delivery: str | None = Field(
        description="delivered, partly delivered, waiting, not delivered or not sent."
    )
    delivery_note: str | None = Field(description="The peer and the reason, while any is open.")


class Delivery(Shape):
    peer: str
    kind: str
    state: DeliveryState
    reason: str | None
    attempts: int
    sop_instance_uid: str = Field(description="Empty until the object has been made.")
    sent_at: datetime | None


class JobDetail(Shape):
    job: Job
    result: dict[str, Any] | None = Field(description="The content of result.json.")
    deliveries: list[Delivery]
    files: list[str]


class StudySummary(Identified):
    job_id: int = Field(description="Any job of a study stands for that study.")
    objects: int
    analysed: int
    unfinished: int
    failed: int
    lesion_count: int
    occlusion_count: int
    left_out_count: int
    worst_ds_percent: float | None


class Lesion(Shape):
    job_id: int
    number: int
    id: str | None = Field(validation_alias="uid", description="As in result.json and in DICOM.")
    frame: int = Field(description="Counts from 1.")
    kind: LesionKind
    site: str | None
    artery: str | None
    segment: str | None
    ds_percent: float | None
    mld_px: float | None
    reference_px: float | None
    length_px: float | None
    mld_mm: float | None
    reference_mm: float | None
    length_mm: float | None
    review: Verdict | None


class Study(Shape):
    runs: list[Job] = Field(description="Each run's latest whole analysis, worst first.")
    lesions: list[Lesion]
    jobs: list[Job]


class AuditEntry(Shape):
    at: datetime
    actor: str
    action: str
    job_id: int | None
    detail: str


class RunningNode(Shape):
    name: str
    started_at: datetime
    seen_at: datetime
    details: dict[str, Any]


class Status(Shape):
    jobs: dict[str, int]
    oldest_queued_at: datetime | None
    totals: dict[str, int]
    peers: dict[str, PeerStatus]
    nodes: list[RunningNode]
    disk_free_bytes: int
    disk_total_bytes: int


class Done(Shape):
    message: str
    job_id: int | None = Field(default=None, description="The new job, if one was made.")
