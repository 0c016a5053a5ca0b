"""Shares tasks out over local processes or a Dask cluster, and outlives a worker's death."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

import cv2

from dicom_node.batch.task import Finished, Task, fail, run_task

WORKER_DIED = "the worker process died on this file"
CLUSTER_WINDOW = 4096
"""Enough tasks to keep a large cluster busy, and few enough for its scheduler."""


def on_processes(
    tasks: Sequence[Task], count: int, work: Callable[[Task], Finished] = run_task
) -> Iterator[Finished]:
    # Read by the numerical libraries as a worker imports them. Each worker has one core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    waiting = deque(tasks)
    while waiting:
        suspects: list[Task] = []
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start) as pool:
            for task, future in _completed(pool, work, waiting, 2 * count):
                if isinstance(future.exception(), BrokenProcessPool):
                    suspects.append(task)
                else:
                    yield future.result()
        # One death fails every task in flight, so each is tried alone to find the cause.
        for task in suspects:
            if len(tasks) == 1:
                yield fail(task, WORKER_DIED)
            else:
                yield from on_processes([task], 1, work)


def _start() -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def on_cluster(tasks: Sequence[Task], scheduler: str) -> Iterator[Finished]:
    """Dask itself hands a dead worker's tasks to the others."""
    from distributed import Client, KilledWorker

    with Client(scheduler, timeout=10) as client:
        cluster = client.get_executor(pure=False)
        for task, future in _completed(cluster, run_task, deque(tasks), CLUSTER_WINDOW):
            if future.cancelled():
                raise ConnectionError(f"Lost the Dask scheduler at {scheduler}.")
            killed = isinstance(future.exception(), KilledWorker)
            yield fail(task, WORKER_DIED) if killed else future.result()


def _completed(
    executor: Executor, work: Callable[[Task], Finished], waiting: deque[Task], window: int
) -> Iterator[tuple[Task, Future[Finished]]]:
    """Keeps at most `window` tasks in flight. If the pool breaks, the rest stay waiting."""
    running: dict[Future[Finished], Task] = {}
    while waiting or running:
        try:
            while waiting and len(running) < window:
                running[executor.submit(work, waiting[0])] = waiting[0]
                waiting.popleft()
        except BrokenProcessPool:
            if not running:
                return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future
