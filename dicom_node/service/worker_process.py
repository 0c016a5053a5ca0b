"""The supervisor's handle on a worker process, which holds it to its limits."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import psutil

from dicom_node.config.settings import Workers

COMMAND = (sys.executable, "-P", "-m", "dicom_node.service.worker")
WATCH_S = 0.05


class WorkerError(Exception):
    """The worker has ended, or must be ended; the message says why."""


class WorkerProcess:
    def __init__(self, command: Sequence[str] = ()) -> None:
        self._line, theirs = Pipe()
        with theirs:
            self._process = psutil.Popen(
                [*(command or COMMAND), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, message: dict[str, Any], limits: Workers) -> dict[str, Any]:
        deadline = time.monotonic() + limits.timeout_s
        try:
            self._line.send_bytes(json.dumps(message).encode())
            while not self._line.poll(WATCH_S):
                if time.monotonic() > deadline:
                    raise WorkerError(
                        f"took longer than {limits.timeout_s:g} s (workers.timeout_s)"
                    )
                if self._process.memory_info().rss > limits.max_memory_mb * 1e6:
                    limit = f"{limits.max_memory_mb:g} MB (workers.max_memory_mb)"
                    raise WorkerError(f"needed more than {limit}")
            return json.loads(self._line.recv_bytes())
        except (EOFError, OSError, psutil.NoSuchProcess) as error:
            code = self._process.wait() or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise WorkerError(f"crashed its worker ({cause})") from error

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._line.close()
