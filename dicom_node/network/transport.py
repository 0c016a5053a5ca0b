"""pynetdicom's sockets, made quick and bounded.

Its own socket reads 4 kB at a time, believes any PDU length, leaves Nagle's algorithm on, has no
timeout once connected, and keeps the reason for a failed connection to itself.
"""

import select
import socket
import ssl
from contextlib import suppress
from typing import Any

from pynetdicom import AE, Association, _config
from pynetdicom.transport import T_CONNECT, AssociationSocket

# The standard handlers format every PDU for a log that would name patients.
_config.LOG_HANDLER_LEVEL = "none"

PDU_BYTES = 1 << 20
"""What we ask senders to keep to."""
MAX_PDU_BYTES = 16 << 20
_POLL_S = 0.001


class Socket(AssociationSocket):
    @classmethod
    def adopt(cls, association: Association, timeout_s: float) -> None:
        """Takes over an association's connected socket, before its threads start."""
        wrapper = association.dul.socket
        assert wrapper and wrapper.socket
        wrapper.__class__ = cls
        wrapper.socket.settimeout(timeout_s)
        wrapper.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # `ready` does the waiting instead, and wakes when data arrives.
        association.dul._run_loop_delay = 0

    @property
    def ready(self) -> bool:
        connection = self.socket
        if isinstance(connection, ssl.SSLSocket) and connection.pending():
            return True
        with suppress(OSError, ValueError):
            select.select([connection] if connection else [], [], [], _POLL_S)
        return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        if nr_bytes > MAX_PDU_BYTES:
            raise OSError("the PDU is too long")
        assert self.socket
        if hasattr(socket, "TCP_QUICKACK"):
            # A sender that leaves Nagle's algorithm on would wait 40 ms for a delayed ACK.
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        data = bytearray(nr_bytes)
        view, filled = memoryview(data), 0
        while filled < nr_bytes:
            count = self.socket.recv_into(view[filled:])
            if not count:
                return data[:filled]
            filled += count
        return data

    def connect(self, primitive: T_CONNECT) -> None:
        """`Caller` has connected already."""
        self._is_connected = True
        primitive.result = "Evt2"
        self.provider_queue.put(primitive)
        self._ready.set()


class Caller(AE):
    """Requests one association over a connection that it is given."""

    def __init__(self, ae_title: str, connection: socket.socket, timeout_s: float) -> None:
        super().__init__(ae_title)
        self._connection, self._timeout_s = connection, timeout_s
        self.acse_timeout = self.dimse_timeout = self.network_timeout = timeout_s

    def _create_socket(self, assoc: Association, address: Any, tls_args: Any) -> AssociationSocket:
        wrapper = AssociationSocket(assoc, address=address)
        assert wrapper.socket
        wrapper.socket.close()
        wrapper.socket = self._connection
        assoc.dul.socket = wrapper
        Socket.adopt(assoc, self._timeout_s)
        assoc.dul.socket = None
        return wrapper


def connect(host: str, port: int, tls: ssl.SSLContext | None, timeout_s: float) -> socket.socket:
    connection = socket.create_connection((host, port), timeout_s)
    return tls.wrap_socket(connection, server_hostname=host) if tls else connection
