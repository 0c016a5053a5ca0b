"""pynetdicom's sockets, made quick and bounded.

Its own socket reads 4 kB at a time, believes any PDU length, leaves Nagle's algorithm on, has no
timeout once connected, and keeps the reason for a failed connection to itself.
"""

import select
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pynetdicom import AE, Association, _config
from pynetdicom.presentation import PresentationContext
from pynetdicom.transport import T_CONNECT, AssociationSocket

# The standard handlers format every PDU for a log that would name patients.
_config.LOG_HANDLER_LEVEL = "none"

PDU_BYTES = 1 << 20
"""What we ask senders to keep to."""
MAX_PDU_BYTES = 16 << 20
CONNECTION_CLOSED, INVALID_PDU = "Evt17", "Evt19"
"""Events of the state machine in PS3.8."""
_POLL_S = 0.001
_STREAM_BYTES = 1 << 18
_P_DATA = 4
_PDU_HEAD = struct.Struct(">2xI")
_FRAGMENT_HEAD = struct.Struct(">IxB")


class Socket(AssociationSocket):
    _unread = b""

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
        is_decrypted = isinstance(connection, ssl.SSLSocket) and connection.pending()
        if is_decrypted or (connection and self._unread):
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
        data = bytearray(nr_bytes)
        filled = self._fill(memoryview(data))
        return data if filled == nr_bytes else data[:filled]

    def stream(self, write: Callable[[memoryview], object]) -> None:
        """Hands on the fragments of a data set up to the last, or up to any other kind of PDU.

        This spares each of them pynetdicom's state machine and six copies. Raises OSError.
        """
        buffer = memoryview(bytearray(_STREAM_BYTES))
        while True:
            head = self.recv(_PDU_HEAD.size)
            if len(head) < _PDU_HEAD.size or head[0] != _P_DATA:
                break
            head += self.recv(_FRAGMENT_HEAD.size)
            if len(head) < _PDU_HEAD.size + _FRAGMENT_HEAD.size:
                break
            (pdu_bytes,) = _PDU_HEAD.unpack_from(head)
            item_bytes, control = _FRAGMENT_HEAD.unpack_from(head, _PDU_HEAD.size)
            is_command_or_last = control & 3
            if is_command_or_last or item_bytes != pdu_bytes - 4 or item_bytes < 2:
                break
            left = item_bytes - 2
            while left:
                count = self._fill(buffer[:left])
                if not count:
                    raise ConnectionError("the sender hung up")
                write(buffer[:count])
                left -= count
                self.assoc.dul._idle_timer.restart()
        self._unread = bytes(head)

    def _fill(self, view: memoryview) -> int:
        """Stops short only where the connection ends."""
        assert self.socket
        filled = min(len(self._unread), len(view))
        view[:filled], self._unread = self._unread[:filled], self._unread[filled:]
        while filled < len(view) and (count := self.socket.recv_into(view[filled:])):
            filled += count
        return filled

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

    def call(
        self, ae_title: str, contexts: list[PresentationContext], **options: Any
    ) -> Association:
        host, port = self._connection.getpeername()[:2]
        here = (self._connection.getsockname()[0], 0)
        return self.associate(
            host, port, contexts, ae_title, PDU_BYTES, bind_address=here, **options
        )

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
