"""A caller's first message, the A-ASSOCIATE-RQ, which is read before pynetdicom is given the call.

A silent caller then costs a sleeping thread and no association, and can be made to give way.
"""

import socket
import threading
import time
from collections import Counter
from contextlib import suppress

from dicom_node.network.transport import PDU_BYTES

BLANK, UNREADABLE = "(blank)", "(unreadable)"
"""Stand in for AE titles on which pynetdicom would abort without a word."""
_REQUEST, _HEADER_BYTES = 1, 6
_TITLES = (slice(10, 26), slice(26, 42))
_ABORT = bytes.fromhex("07000000000400000000")


def read_greeting(connection: socket.socket, deadline: float) -> bytearray | None:
    """None from a caller that hangs up without a word, as a port monitor does. Raises OSError."""
    data, size = bytearray(), _HEADER_BYTES
    while len(data) < size:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        more = connection.recv(size - len(data))
        if not more:
            if data:
                raise OSError("it hung up before it had asked to associate")
            return None
        data += more
        if len(data) == _HEADER_BYTES:
            size += int.from_bytes(data[2:])
            if data[0] != _REQUEST or not _TITLES[-1].stop <= size <= PDU_BYTES:
                connection.sendall(_ABORT)
                raise OSError("it did not ask to associate; do both sides agree on TLS?")
    for place in _TITLES:
        data[place] = _title(data[place]).ljust(16).encode()
    return data


def _title(field: bytearray) -> str:
    """The standard pads with spaces, but some devices end a title as C ends a string."""
    title = field.partition(b"\0")[0].decode("latin-1").strip(" ")
    is_valid = title.isascii() and title.isprintable() and "\\" not in title
    return (title or BLANK) if is_valid else UNREADABLE


class Lobby:
    """The connections that have yet to greet. When it is full, a newcomer displaces one."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._waiting: dict[socket.socket, tuple[socket.socket, str]] = {}
        self._lock = threading.Lock()

    def enter(self, connection: socket.socket, address: str) -> str | None:
        """Gives the address of a caller that was cut off: the oldest of the one with the most."""
        with self._lock:
            # TLS takes a socket's descriptor away from it, so a second one is kept to end it by.
            self._waiting[connection] = connection.dup(), address
            if len(self._waiting) <= self._size:
                return None
            [(crowded, _)] = Counter(at for _, at in self._waiting.values()).most_common(1)
            oldest = next(key for key, (_, at) in self._waiting.items() if at == crowded)
            with self._waiting.pop(oldest)[0] as twin, suppress(OSError):
                twin.shutdown(socket.SHUT_RDWR)
            return crowded

    def leave(self, connection: socket.socket) -> None:
        with self._lock:
            if entry := self._waiting.pop(connection, None):
                entry[0].close()
