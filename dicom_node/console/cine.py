"""A stored run as pictures for a browser. A supervised process decodes them, never the node."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import structlog

from dicom_node.console.on_call import OnCall
from dicom_node.service.node import Node
from dicom_node.supervised import ChildError, command_for
from engine.findings.run import Calibration
from engine.findings.study import Study
from storage.errors import StorageError
from storage.queue.states import FINISHED_JOBS
from storage.schema import Row

COMMAND = command_for("dicom_node.console.decoder")

log = structlog.get_logger()


@dataclass(frozen=True)
class Cine:
    frame_count: int
    rows: int
    columns: int
    frame_ms: float | None
    pixel_aspect: float


def was_read(job: Row) -> bool:
    """By a worker: a run that hangs one would hold up every other visitor's frames."""
    # Retention takes the folder, and a run that is fetched again does not bring it back.
    return job.state in FINISHED_JOBS and bool(job.folder or job.model)


class Projector:
    """Asks for one frame at a time, which leaves the other cores to receiving and analysis."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._decoder = OnCall(COMMAND)

    def cine(self, job: Row) -> Cine:
        return Cine(**self._ask(job, "The run"))

    def jpeg(self, job: Row, index: int, is_thumbnail: bool = False) -> bytes:
        reply = self._ask(job, f"Frame {index + 1}", index=index, is_thumbnail=is_thumbnail)
        return reply["jpeg"]

    def has_scale(self, job: Row, index: int, scale: Calibration) -> bool:
        return self._ask(job, f"Frame {index + 1}", index=index, scale=scale)["fits"]

    def report(self, job: Row, study: Study, files: dict[str, Path]) -> bytes:
        return self._reply(job, "The report", (study, files))["pdf"]

    def close(self) -> None:
        self._decoder.close()

    def file(self, job: Row) -> Path:
        if job.file is None:
            raise StorageError("The node does not hold this object's pixels.")
        if not was_read(job):
            raise StorageError("The run can be shown once a worker has read it.")
        return self._node.store.spool.path(job.file)

    def _ask(self, job: Row, subject: str, **frame: Any) -> dict[str, Any]:
        return self._reply(job, subject, (self.file(job), frame))

    def _reply(self, job: Row, subject: str, question: object) -> dict[str, Any]:
        try:
            reply = self._decoder.ask(question, self._node.config.workers)
        except ChildError as error:
            log.error("decoding ended", job=job.id, reason=str(error))
            reply = {"error": f"decoding {error}"}
        if "error" in reply:
            raise StorageError(f"{subject} cannot be shown: {reply['error']}.")
        return reply
