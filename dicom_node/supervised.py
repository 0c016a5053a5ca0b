"""Work that may hang, crash or exhaust memory runs in a child process, which answers questions.

The parent holds a `Child` and calls `ask`. The child's module calls `serve`. Questions and answers
are Python objects, sent over a socket that only these two processes hold.
"""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from dicom_node.logs import locate, silence_libraries
from engine.cores import usable_cores

if TYPE_CHECKING:
    from dicom_node.config.settings import Workers

WATCH_S = 0.05
IDLE_S = 0.25
"""Longer than a parent takes between two questions while it has more."""


class ChildError(Exception):
    """No answer came. The message completes "The analysis ...", and quotes no patient data."""

    def __init__(self, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.errno = errno
        """Of the `OSError` that the child raised, if it raised one."""


def command_for(module: str) -> tuple[str, ...]:
    return sys.executable, "-P", "-m", module


class Child:
    """Starts its process on the first question, and again after any `ChildError`.

    One thread at a time may ask; any thread may `kill`.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None):
        self._command, self._environment = command, environment
        self._running: tuple[psutil.Popen, Connection] | None = None

    @property
    def is_alive(self) -> bool:
        running = self._running
        return running is not None and running[0].poll() is None

    def ask(self, question: Any, limits: "Workers | None" = None) -> Any:
        process, line = self._running if self._running and self.is_alive else self._start()
        try:
            return _exchange(process, line, question, limits)
        except ChildError:
            # Whatever went wrong may have left the process unsound.
            self.close()
            raise

    def kill(self) -> None:
        """Makes a waiting `ask` raise."""
        if running := self._running:
            with suppress(psutil.NoSuchProcess):
                running[0].kill()

    def close(self) -> None:
        self.kill()
        running, self._running = self._running, None
        if running:
            process, line = running
            process.wait()
            process.stdin.close()
            line.close()

    def _start(self) -> tuple[psutil.Popen, Connection]:
        self.close()
        line, theirs = Pipe()
        with theirs:
            process = psutil.Popen(
                [*self._command, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=_thread_limits() | dict(self._environment or os.environ),
            )
        self._running = process, line
        return process, line


def _thread_limits() -> dict[str, str]:
    """BLAS, torch and OpenCV would each start a thread for every core of the host."""
    return dict.fromkeys(("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), str(usable_cores()))


def _exchange(
    process: psutil.Popen, line: Connection, question: Any, limits: "Workers | None"
) -> Any:
    started = time.monotonic()
    try:
        line.send(question)
        while limits and not line.poll(WATCH_S):
            if time.monotonic() - started > limits.timeout_s:
                raise ChildError(f"took longer than {limits.timeout_s:g} s (workers.timeout_s)")
            if process.memory_info().rss > limits.max_memory_mb * 1e6:
                limit = f"{limits.max_memory_mb:g} MB (workers.max_memory_mb)"
                raise ChildError(f"needed more than {limit}")
        answer = line.recv()
    except (EOFError, OSError, psutil.NoSuchProcess) as error:
        code = process.wait() or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        raise ChildError(f"crashed its worker ({cause})") from error
    if isinstance(answer, ChildError):
        raise answer
    return answer


def serve(
    answer: Callable[[Any], Any], niceness: int = 5, when_idle: Callable[[], None] | None = None
) -> None:
    """Answers the parent until it ends. The default niceness lets receiving come first."""
    # The parent decides when to stop, so that a signal to the whole service still drains.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    # Nothing is written to standard input, so its only event is the parent's death. The SIGIO
    # for that ends even a process that hangs in a decoder, where no Python thread would run.
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    with suppress(OSError):
        # When the machine runs out of memory, the kernel should pick this process first.
        Path("/proc/self/oom_score_adj").write_text("500")
    os.nice(niceness)
    silence_libraries()
    with Connection(int(sys.argv[1])) as line, suppress(EOFError, ConnectionError):
        while True:
            question = line.recv()
            try:
                reply = answer(question)
            except Exception as error:  # noqa: BLE001 (the parent records it)
                reply = ChildError(f"raised {locate(error)}", getattr(error, "errno", None))
            line.send(reply)
            if when_idle and not line.poll(IDLE_S):
                when_idle()
