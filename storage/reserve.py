"""Room set aside for the day when another program fills the disk.

SQLite then cannot open its database, or record what retention removes, until this is given up.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_FILE = "reserve"
RESERVE_BYTES = 8 << 20
"""Twice what the write-ahead log grows to before it starts again."""
_FULL_BYTES = 1 << 20


def spend_if_full(data_dir: Path) -> None:
    with suppress(OSError):
        if shutil.disk_usage(data_dir).free < _FULL_BYTES:
            (data_dir / RESERVE_FILE).unlink()


def set_aside(data_dir: Path) -> None:
    path = data_dir / RESERVE_FILE
    with suppress(OSError):
        is_whole = path.exists() and path.stat().st_size >= RESERVE_BYTES
        if not is_whole and shutil.disk_usage(data_dir).free > 2 * RESERVE_BYTES:
            path.touch(mode=0o600)
            with path.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)
