"""The states of jobs and deliveries, and every move between them. Importing this loads no library.

`storage.queue.moves` makes the updates from these tables, so no other move can happen.
"""

from dataclasses import dataclass
from typing import Literal, get_args

JobState = Literal["queued", "running", "held", "analysed", "skipped", "failed"]
JobFilter = Literal[JobState, "undelivered"]
"""What a list of jobs can be narrowed to; "undelivered" finds those with open deliveries."""
DeliveryState = Literal["pending", "uncommitted", "failed", "delivered", "cancelled"]
"""`uncommitted` is stored by the peer, which has yet to report storage commitment."""

JOB_FILTERS: tuple[JobFilter, ...] = get_args(JobFilter)
BUSY_JOBS: tuple[JobState, ...] = ("queued", "running")
OPEN_JOBS: tuple[JobState, ...] = (*BUSY_JOBS, "held")
FINISHED_JOBS: tuple[JobState, ...] = ("analysed", "skipped", "failed")
WAITING_DELIVERIES: tuple[DeliveryState, ...] = ("pending", "uncommitted")
OPEN_DELIVERIES: tuple[DeliveryState, ...] = (*WAITING_DELIVERIES, "failed")
STUDY = "study"
"""The kind of result that stands for a study's report. Its objects' kinds start with it too."""
RESTORED = "Restored from a backup. `angionode retry --deliveries` lets it go on."
"""The reason of the jobs and deliveries that a backup sets aside."""


@dataclass(frozen=True)
class Move:
    sources: tuple[str, ...]
    targets: tuple[str, ...]


JOB_MOVES = {
    "claim": Move(("queued",), ("running",)),
    "finish": Move(("running",), FINISHED_JOBS),
    "interrupt": Move(("running",), ("queued", "held")),
    "retry": Move(("held", "failed"), ("queued",)),
    "restore": Move(BUSY_JOBS, ("held",)),
    "dismiss": Move(("held",), ("skipped",)),
}
DELIVERY_MOVES = {
    "settle": Move(WAITING_DELIVERIES, (*OPEN_DELIVERIES, "delivered")),
    "commit": Move(("uncommitted",), (*OPEN_DELIVERIES, "delivered")),
    "retry": Move(("pending", "failed"), ("pending",)),
    "cancel": Move(OPEN_DELIVERIES, ("cancelled",)),
    "resume": Move(("cancelled",), ("pending",)),
    "resend": Move(get_args(DeliveryState), ("pending",)),
}
