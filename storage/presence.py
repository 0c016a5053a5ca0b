"""Whether a process on this machine is alive, told by a lock that the kernel drops when it dies.

Unlike a heartbeat, a lock needs no room on the disk and does not outlast a crash.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from storage.errors import StorageError


@contextmanager
def holding(path: Path) -> Iterator[BinaryIO]:
    """Makes the file if there is none, and keeps what it holds."""
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield file


@contextmanager
def alone_in(folder: Path, refusal: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StorageError(refusal) from None
        yield
    finally:
        os.close(descriptor)


def is_held(path: Path) -> bool:
    try:
        # NFS locks only what is open for writing, and a read-only folder refuses that.
        with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
