"""One writer at a time on an SQLite database, over all threads and processes.

SQLite up to 3.51.2 can lose a commit when one connection writes while another checkpoints
("The WAL-Reset Bug", https://sqlite.org/wal.html). Its own write lock does not cover checkpoints,
not even the one that ends a commit. This lock covers both. The checkpoint of a closing connection
needs none, since SQLite makes it only while no other connection is open.
"""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy.exc import OperationalError

_POLL_S = 0.002


class Turns:
    def __init__(self, data_dir: Path) -> None:
        """The lock is on a folder, as a file could not be made on a full disk."""
        self._folder = data_dir / "runs"
        # Processes sleep and poll; between threads a lock hands over at once.
        self._among_threads = threading.Lock()

    @contextmanager
    def take(self, wait_s: float) -> Iterator[None]:
        deadline = time.monotonic() + wait_s

        def wait_for(succeeds: Callable[[], bool]) -> None:
            while not succeeds():
                if time.monotonic() > deadline:
                    cause = sqlite3.OperationalError("database is locked")
                    raise OperationalError(None, None, cause)
                time.sleep(_POLL_S)

        with ExitStack() as stack:
            wait_for(lambda: self._among_threads.acquire(timeout=wait_s))
            stack.callback(self._among_threads.release)
            descriptor = os.open(self._folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            wait_for(lambda: _lock(descriptor))
            # A child between fork and exec shares the descriptor, so closing may not unlock.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            yield


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
