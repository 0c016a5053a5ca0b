"""Shares tasks out over local processes or a Dask cluster, and outlives a worker's death."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from queue import SimpleQueue

import cv2

from dicom_node.batch.task import FileTask, Finished, fail, run_task
from dicom_node.supervised import Child, ChildError, command_for, serve
from engine.inference.bundle import BundleError

COMMAND = command_for("dicom_node.batch.pools")
WORKER_DIED = "the worker process died on this file"
CLUSTER_WINDOW = 4096
"""Enough tasks to keep a large cluster busy, and few enough for its scheduler."""


def on_processes(tasks: Sequence[FileTask], count: int) -> Iterator[Finished]:
    # Read by the numerical libraries as a worker imports them. Each worker has one core.
    workers = [Child(COMMAND, {"OMP_NUM_THREADS": "1", **os.environ}) for _ in range(count)]
    idle: SimpleQueue[Child] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def hand_over(task: FileTask) -> Finished:
        worker = idle.get()
        try:
            answer = worker.ask(task)
        finally:
            idle.put(worker)
        if isinstance(answer, Exception):
            raise answer
        return answer

    suspects, threads = [], ThreadPoolExecutor(count)
    try:
        for task, future in _completed(threads, hand_over, tasks, 2 * count):
            if not isinstance(future.exception(), ChildError):
                yield future.result()
            elif count > 1:
                suspects.append(task)
            else:
                yield fail(task, WORKER_DIED)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.kill()
        threads.shutdown()
        for worker in workers:
            worker.close()
    if suspects:
        # A worker may have died for lack of the memory that the others held.
        yield from on_processes(suspects, 1)


def on_cluster(tasks: Sequence[FileTask], scheduler: str) -> Iterator[Finished]:
    """Dask itself hands a dead worker's tasks to the others."""
    from distributed import Client, KilledWorker

    with Client(scheduler, timeout=10) as client:
        cluster = client.get_executor(pure=False)
        for task, future in _completed(cluster, run_task, tasks, CLUSTER_WINDOW):
            if future.cancelled():
                raise ConnectionError(f"Lost the Dask scheduler at {scheduler}.")
            killed = isinstance(future.exception(), KilledWorker)
            yield fail(task, WORKER_DIED) if killed else future.result()


def _completed(
    executor: Executor, work: Callable[[FileTask], Finished], tasks: Sequence[FileTask], window: int
) -> Iterator[tuple[FileTask, Future[Finished]]]:
    """Keeps at most `window` tasks in flight."""
    waiting = deque(tasks)
    running: dict[Future[Finished], FileTask] = {}
    while waiting or running:
        while waiting and len(running) < window:
            task = waiting.popleft()
            running[executor.submit(work, task)] = task
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future


def _answer(task: FileTask) -> Finished | Exception:
    try:
        return run_task(task)
    except (BundleError, OSError) as error:
        # The bundle or the output folder is at fault, which ends the whole batch.
        return error


if __name__ == "__main__":
    cv2.setNumThreads(1)
    serve(_answer, niceness=0)
