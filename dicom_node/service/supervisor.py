"""Claims jobs, hands each to a worker process, and records how it ended."""

import errno
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import structlog

from dicom_node.config import Config
from dicom_node.results.kinds import DEFAULT_KINDS
from dicom_node.service.loop import Loop
from dicom_node.supervised import Child, ChildError, command_for
from engine.options import EngineOptions
from storage import schema
from storage.queue import jobs
from storage.schema import Row
from storage.spool import remove
from storage.store import Store

COMMAND = command_for("dicom_node.service.worker")
START_TIMEOUT_S = 300
START_TRIES = 3
PAUSE_S = 5
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

log = structlog.get_logger()


class Supervisor:
    def __init__(self, store: Store, current_config: Callable[[], Config], owner: str) -> None:
        self._store, self._config, self._owner = store, current_config, owner
        self._worker = Child(COMMAND)
        self._options: EngineOptions | None = None
        self._claimed: Row | None = None
        self._is_cut_off = False
        self.engine: dict[str, str] | None = None
        """The worker's `model` and `device`, while it is ready."""
        self.problem: str | None = None
        """Why the worker cannot start."""
        self.has_tried = threading.Event()
        self.loop = Loop("supervisor", self._step, store.job_bell)

    def close(self, deadline: float) -> None:
        """Waits for the job in hand, and puts it back in the queue if it is not done in time."""
        self.loop.join(deadline if self.engine else 0)
        self._is_cut_off = True
        self._worker.kill()
        self.loop.join(time.monotonic() + PAUSE_S)
        self._drop_worker()

    def _step(self) -> bool:
        if self._claimed:
            # The last step could not record the job's end, and the heartbeat keeps its lease.
            jobs.put_back(self._store, self._claimed, wait_s=PAUSE_S)
            self._claimed = None
        if self.loop.stopping.is_set() or not self._is_ready():
            return False
        self._claimed = jobs.claim(self._store, self._owner)
        if self._claimed is None:
            return False
        self._work(self._claimed)
        self._claimed = None
        return True

    def _is_ready(self) -> bool:
        config = self._config()
        options = EngineOptions(**config.analysis.model_dump(exclude_none=True))
        if self._worker.is_alive and self._options == options:
            return True
        self._options = options
        reply = self._start_worker(config)
        self.problem = reply.get("error")
        self.engine = None if self.problem else reply
        self.has_tried.set()
        if self.engine:
            log.info("worker ready", **reply)
        else:
            self._drop_worker()
            if not self._is_cut_off:
                log.error("worker cannot start", reason=self.problem)
                self.loop.stopping.wait(PAUSE_S)
        return self.engine is not None

    def _start_worker(self, config: Config) -> dict[str, Any]:
        """Tries again, as a death while loading need not be the model's fault."""
        limits = config.workers.model_copy(update={"timeout_s": START_TIMEOUT_S})
        for _ in range(START_TRIES):
            self._drop_worker()
            try:
                return self._worker.ask((self._options, None), limits)
            except ChildError as error:
                problem = f"loading the model {error}"
            if self.loop.stopping.is_set():
                break
        return {"error": problem}

    def _work(self, job: Row) -> None:
        limits, started = self._config().workers, time.perf_counter()
        folder = self._store.spool.partial(self._owner)
        folder.mkdir(mode=0o700)
        try:
            task = self._task(job) | {"folder": str(folder)}
            completion = _completion(self._worker.ask((self._options, task), limits))
            if jobs.finish(self._store, job, completion, folder):
                ms = round(1000 * (time.perf_counter() - started))
                log.info(completion.state, job=job.id, lesions=len(completion.lesions), ms=ms)
        except ChildError as error:
            self._drop_worker()
            if self._is_cut_off:
                jobs.put_back(self._store, job)
            elif error.errno in DISK_FULL:
                jobs.put_back(self._store, job, "Waiting for disk space.", PAUSE_S)
                log.warning("no room for results", job=job.id)
                self.loop.stopping.wait(1)
            else:
                reason = f"The analysis {error}."
                state = jobs.give_up(self._store, job, reason, limits.max_attempts)
                log.error("analysis ended", job=job.id, state=state, reason=reason)
        finally:
            remove(folder)

    def _task(self, job: Row) -> dict[str, Any]:
        kinds = {kind for kinds in job.destinations.values() for kind in kinds}
        return {
            "file": str(self._store.spool.path(job.file)),
            "frame_index": job.frame_index,
            "box": job.box,
            "kinds": sorted(kinds or DEFAULT_KINDS),
            "predecessors": [
                (result.sop_class_uid, result.sop_instance_uid, result.series_instance_uid)
                for result in jobs.predecessors(self._store, job)
            ],
        }

    def _drop_worker(self) -> None:
        self.engine = None
        self._worker.close()


def _completion(fields: dict[str, Any]) -> jobs.Completion:
    columns = (*schema.LESION_FIGURES, "artery", "segment")
    lesions = [{name: lesion.get(name) for name in columns} for lesion in fields["lesions"]]
    return replace(jobs.Completion(**fields), lesions=lesions)
