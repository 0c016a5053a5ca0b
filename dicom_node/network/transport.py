"""pynetdicom's sockets, made quick and bounded.

Its own socket believes any PDU length, reads 4 kB at a time, and has no timeout once connected.
It also polls, and leaves Nagle's algorithm on, which adds 40 ms to every object. The PDUs
themselves are left to pynetdicom: parsing them here would save about 10 ms for a 16 MB run.
`python -m benchmarks.receiving` measures the rest.
"""

import select
import socket
import ssl
from contextlib import suppress

from pynetdicom.transport import AssociationSocket

PDU_BYTES = 1 << 20
"""What we ask senders to keep to."""
MAX_PDU_BYTES = 16 << 20
CONNECTION_CLOSED, INVALID_PDU = "Evt17", "Evt19"
"""Events of the state machine in PS3.8."""
_POLL_S = 0.001


class Socket(AssociationSocket):
    unread = b""
    """A whole PDU that was taken from the connection before the association began."""

    @property
    def ready(self) -> bool:
        connection = self.socket
        if self.unread or (isinstance(connection, ssl.SSLSocket) and connection.pending()):
            return True
        with suppress(OSError, ValueError):
            if connection and hasattr(socket, "TCP_QUICKACK"):
                # A sender that leaves Nagle's algorithm on would wait 40 ms for a delayed ACK.
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            select.select([connection] if connection else [], [], [], _POLL_S)
        return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        if nr_bytes > MAX_PDU_BYTES:
            raise OSError("the PDU is too long")
        if self.unread:
            data, self.unread = bytearray(self.unread[:nr_bytes]), self.unread[nr_bytes:]
            return data
        assert self.socket
        data, filled = bytearray(nr_bytes), 0
        view = memoryview(data)
        while filled < nr_bytes and (count := self.socket.recv_into(view[filled:])):
            filled += count
        return data if filled == nr_bytes else data[:filled]


def connect(host: str, port: int, tls: ssl.SSLContext | None, timeout_s: float) -> socket.socket:
    connection = socket.create_connection((host, port), timeout_s)
    return tls.wrap_socket(connection, server_hostname=host) if tls else connection
