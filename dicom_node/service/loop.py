"""A thread that does a step whenever there is work, and outlives the step's errors."""

import threading
import time
from collections.abc import Callable

import structlog

from storage.store import Bell

POLL_S = 0.5
"""For work that falls due, or comes from another process. This process's own rings the bell."""

log = structlog.get_logger()


class Loop:
    def __init__(self, name: str, step: Callable[[], bool], bell: Bell) -> None:
        """`step` returns whether it found work."""
        self.stopping = threading.Event()
        self._step, self._bell = step, bell
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """The loop ends after the first step from now on that finds no work."""
        self.stopping.set()
        self._bell.ring()

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        while True:
            rings, is_last = self._bell.rings, self.stopping.is_set()
            try:
                if self._step():
                    continue
            except Exception:
                # Most likely the disk is full or the database away.
                log.exception("step failed", thread=self._thread.name)
                self.stopping.wait(1)
            if is_last:
                return
            self._bell.wait(rings, POLL_S)
