"""Random access to the bytes of a data set, from several threads, with no file held open."""

import io
import threading
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from engine.errors import UnreadableError

CHUNK = 1 << 16
MAX_CHECKPOINTS = 128

Blob = Path | bytes
"""A file, or what a file would hold."""


def open_blob(blob: Blob) -> BinaryIO:
    return io.BytesIO(blob) if isinstance(blob, bytes) else blob.open("rb")


@dataclass(frozen=True)
class Plain:
    blob: Blob
    start: int

    def read(self, offset: int, size: int) -> bytes:
        with open_blob(self.blob) as file:
            file.seek(self.start + offset)
            return file.read(size)


class Deflated:
    """Inflates from the nearest saved state, so a run is never whole in memory or on disk."""

    def __init__(self, blob: Blob, start: int) -> None:
        self._blob = blob
        self._lock = threading.Lock()
        self._step = 1 << 19
        # Each holds the offset in the inflated data, the offset in the file, and zlib's state.
        self._checkpoints: list[tuple[int, int, Any]] = [
            (0, start, zlib.decompressobj(-zlib.MAX_WBITS))
        ]

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            position, at, saved = next(c for c in reversed(self._checkpoints) if c[0] <= offset)
            state = saved.copy()
        parts = []
        with open_blob(self._blob) as file:
            file.seek(at)
            while position < offset + size and not state.eof:
                data = state.unconsumed_tail or file.read(CHUNK)
                try:
                    inflated = state.decompress(data, 4 * CHUNK)
                except zlib.error as error:
                    raise UnreadableError("the deflated data is damaged") from error
                if not data and not inflated:
                    break
                if position + len(inflated) > offset:
                    parts.append(inflated[max(offset - position, 0) : offset + size - position])
                position += len(inflated)
                self._remember(position, file.tell(), state)
        return b"".join(parts)

    def _remember(self, position: int, at: int, state: Any) -> None:
        with self._lock:
            if position >= self._checkpoints[-1][0] + self._step and not state.eof:
                self._checkpoints.append((position, at, state.copy()))
                if len(self._checkpoints) > MAX_CHECKPOINTS:
                    del self._checkpoints[1::2]
                    self._step *= 2


Content = Plain | Deflated
