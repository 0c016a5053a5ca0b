"""What a route is given: the node, on behalf of one visitor, and the job that the path names."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import structlog
from fastapi import Depends, HTTPException, Request
from sqlalchemy.exc import OperationalError

from dicom_node.console.cine import Projector
from dicom_node.console.gauge import Gauge
from dicom_node.console.sessions import Caller
from dicom_node.service.node import Node
from dicom_node.service.operations import Operations
from storage.errors import StorageError
from storage.records import history
from storage.records.people import Person
from storage.schema import Row
from storage.store import Store

VIEW_S = 600
"""Looking at a run again within this time is the same entry in the audit trail."""

log = structlog.get_logger()


@dataclass(frozen=True)
class Visitor:
    node: Node
    address: str
    caller: Caller | None
    """None on the paths that need no sign-in."""
    views: dict[tuple[str, int], float]
    projector: Projector
    gauge: Gauge

    @property
    def person(self) -> Person | None:
        """None for whoever uses the secret."""
        return self.caller.person if self.caller else None

    @property
    def token_id(self) -> int | None:
        return self.caller.token_id if self.caller else None

    @property
    def actor(self) -> str:
        """Who the audit trail names."""
        if self.person is None:
            return f"console ({self.address})"
        token = f", token {self.token_id}" if self.token_id else ""
        return f"{self.person.name} ({self.person.login}{token}, {self.address})"

    @property
    def store(self) -> Store:
        return self.node.store

    @property
    def operations(self) -> Operations:
        return self.node.operations(self.actor)

    def note_view(self, job: Row) -> None:
        now, key = time.monotonic(), (self.actor, job.instance_id)
        if self.views.get(key, -VIEW_S) + VIEW_S > now:
            return
        for earlier, at in self.views.copy().items():
            if at + VIEW_S <= now:
                self.views.pop(earlier, None)
        self.views[key] = now
        self.note_access("view", job.id)

    def note_access(self, action: str, job_id: int | None = None, detail: str = "") -> None:
        """Looking must work on a full disk, where the log is the only record."""
        try:
            self.operations.note(action, job_id, detail)
        except OperationalError:
            log.warning("not in the audit trail", action=action, job=job_id, by=self.actor)

    def files(self, job: Row) -> dict[str, Path]:
        """The job's result files by name; none once retention has removed them."""
        paths = self.store.spool.path(job.folder).glob("*") if job.folder else ()
        return {path.name: path for path in sorted(paths)}


async def _visitor(request: Request) -> Visitor:
    address = request.client.host if request.client else "unknown"
    state = request.app.state
    return Visitor(
        state.node, address, request.state.caller, state.views, state.projector, state.gauge
    )


Visit = Annotated[Visitor, Depends(_visitor)]


def _job(visit: Visit, job_id: int) -> Row:
    try:
        return history.get_job(visit.store, job_id)
    except StorageError as error:
        raise HTTPException(404, str(error)) from error


NamedJob = Annotated[Row, Depends(_job)]
