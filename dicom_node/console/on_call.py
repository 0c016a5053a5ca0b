"""A supervised process that any thread may ask, and that runs only while people use the console."""

import threading
from collections.abc import Sequence
from typing import Any

from dicom_node.config.settings import Workers
from dicom_node.supervised import Child

IDLE_S = 300
"""It holds pixels, and perhaps the model, so it ends when no one has asked for so long."""


class OnCall:
    def __init__(self, command: Sequence[str]) -> None:
        self._lock = threading.Lock()
        self._child = Child(command)
        self._idle = threading.Timer(IDLE_S, self._end_if_idle)

    def ask(self, question: object, limits: Workers) -> Any:
        """Raises ChildError."""
        with self._lock:
            self._idle.cancel()
            try:
                return self._child.ask(question, limits)
            finally:
                self._idle = threading.Timer(IDLE_S, self._end_if_idle)
                self._idle.daemon = True
                self._idle.start()

    def close(self) -> None:
        self._child.kill()
        with self._lock:
            self._idle.cancel()
            self._child.close()

    def _end_if_idle(self) -> None:
        with self._lock:
            if threading.current_thread() is self._idle:
                self._child.close()
