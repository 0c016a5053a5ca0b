"""Claims jobs and renderings, hands each to a worker process, and records how it ended."""

import errno
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from dicom_node import records
from dicom_node.config import Config, ConfigError
from dicom_node.results.kinds import Reference, made_with_the_analysis
from dicom_node.service.loop import Loop
from dicom_node.service.reporting import report
from dicom_node.service.tasks import Analyse, Decode, Render, Report
from dicom_node.supervised import Child, ChildError, command_for
from engine.options import EngineOptions
from storage.queue import fingerprints, intake, jobs, renderings, reports
from storage.queue.renderings import Rendering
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
        self._put_back: Callable[..., None] | None = None
        """Returns the work in hand to its queue."""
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
        if self._put_back:
            # The last step could not record the work's end, and the heartbeat keeps its lease.
            self._put_back(wait_s=PAUSE_S)
            self._put_back = None
        if self.loop.stopping.is_set() or not self._is_ready():
            return False
        if rendering := renderings.claim(self._store, self._owner):
            self._put_back = partial(renderings.put_back, self._store, rendering)
            give_up = partial(renderings.give_up, self._store, rendering)
            self._work("rendering", rendering.job, partial(self._render, rendering), give_up)
        elif study := reports.claim(self._store, self._owner, self._config().study.quiet_s):
            self._put_back = partial(renderings.put_back, self._store, study)
            give_up = partial(renderings.give_up, self._store, study)
            do = partial(report, self._store, self._config(), self._ask, study)
            self._work("report", study.job, do, give_up)
        elif job := jobs.claim(self._store, self._owner):
            self._put_back = partial(jobs.put_back, self._store, job)
            give_up = partial(jobs.give_up, self._store, job)
            self._work("analysis", job, partial(self._analyse, job), give_up)
        elif run := fingerprints.claim(self._store):
            # With nothing else to do, so that the run is known again after its file has gone.
            with suppress(ChildError):
                self._fingerprint(run)
        else:
            return False
        self._put_back = None
        return True

    def _is_ready(self) -> bool:
        config = self._config()
        options = _options(config)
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

    def _work(
        self, name: str, job: Row, do: Callable[[Path], None], give_up: Callable[[str, int], str]
    ) -> None:
        assert self._put_back
        folder = self._store.spool.partial_for_job(self._owner, job.id)
        try:
            do(folder)
        except ChildError as error:
            self._drop_worker()
            if self._is_cut_off:
                self._put_back()
            elif error.errno in DISK_FULL:
                self._put_back("Waiting for disk space.", PAUSE_S)
                log.warning("no room for results", job=job.id)
                self.loop.stopping.wait(1)
            else:
                reason = f"The {name} {error}."
                state = give_up(reason, self._config().workers.max_attempts)
                log.error(f"{name} ended", job=job.id, state=state, reason=reason)
        finally:
            remove(folder)

    def _analyse(self, job: Row, folder: Path) -> None:
        started = time.perf_counter()
        if job.is_in_doubt and job.origin != "measure":
            for run in intake.to_compare(self._store, job):
                self._fingerprint(run)
            if admission := intake.resolve(self._store, job):
                log.info(admission.outcome, job=admission.job_id)
                return
        wanted = {kind for kinds in job.destinations.values() for kind in kinds}
        kinds = made_with_the_analysis(wanted)
        file, box = self._store.spool.path(job.file), job.box and tuple(job.box)
        predecessors = _references(jobs.predecessors(self._store, job))
        answer = self._ask(Analyse(file, folder, kinds, predecessors, job.frame_index, box))
        analysis = answer.analysis
        completion = jobs.Completion(
            analysis.status, records.entry(analysis), kinds, answer.results
        )
        if jobs.finish(self._store, job, completion, folder):
            ms = round(1000 * (time.perf_counter() - started))
            log.info(analysis.status, job=job.id, lesions=len(analysis.lesions), ms=ms)

    def _render(self, rendering: Rendering, folder: Path) -> None:
        store, job = self._store, rendering.job
        analysis = records.read(store, job.id)
        file = job.file and store.spool.path(job.file)
        if not (file and file.exists() and analysis):
            lost = "its analysis. Re-analyse the job" if analysis is None else "the run's pixels"
            reason = f"It cannot be made, because the node no longer holds {lost}."
            renderings.give_up(store, rendering, reason)
            log.error("rendering ended", job=job.id, state="failed", reason=reason)
            return
        key_images = _references(renderings.key_images(store, rendering))
        predecessors = _references(jobs.predecessors(store, job))
        answer = self._ask(
            Render(file, folder, rendering.kinds, predecessors, analysis, key_images)
        )
        if renderings.finish(store, rendering, answer.results, folder):
            log.info("rendered", job=job.id, kinds=sorted(rendering.kinds))
        else:
            renderings.put_back(store, rendering, wait_s=PAUSE_S)

    def _fingerprint(self, run: Row) -> None:
        task = Decode(self._store.spool.path(run.file))
        if digests := self._worker.ask((self._options, task), self._config().workers):
            fingerprints.put(self._store, run, fingerprints.Fingerprint(**digests))

    def _ask(self, task: Analyse | Render | Report) -> Any:
        return self._worker.ask((self._options, task), self._config().workers)

    def _drop_worker(self) -> None:
        self.engine = None
        self._worker.close()


def try_model(config: Config) -> None:
    """Loads the model in a worker of its own. Raises ConfigError if a node could not."""
    limits = config.workers.model_copy(update={"timeout_s": START_TIMEOUT_S})
    try:
        with closing(Child(COMMAND)) as worker:
            problem = worker.ask((_options(config), None), limits).get("error")
    except ChildError as error:
        problem = f"loading the model {error}"
    if problem:
        raise ConfigError(f"analysis{'.model' if config.analysis.model else ''}: {problem}")


def _options(config: Config) -> EngineOptions:
    return EngineOptions(**config.analysis.model_dump(exclude_none=True))


def _references(results: Iterable[Row]) -> list[Reference]:
    return [Reference(x.sop_class_uid, x.sop_instance_uid, x.series_instance_uid) for x in results]
