"""Every use of pynetdicom's private names. They are why pyproject.toml pins its minor version."""

import socket
from collections.abc import Callable
from typing import Any

from pydicom.uid import UID
from pynetdicom import AE, Association, _config
from pynetdicom.presentation import PresentationContext
from pynetdicom.transport import (
    T_CONNECT,
    AssociationSocket,
    RequestHandler,
    ThreadedAssociationServer,
)

from dicom_node.network.transport import PDU_BYTES, Socket

# The standard handlers format every PDU for a log that would name patients.
_config.LOG_HANDLER_LEVEL = "none"


class _ConnectedSocket(Socket):
    def connect(self, primitive: T_CONNECT) -> None:
        """`Caller` has connected already."""
        self._is_connected = True
        primitive.result = "Evt2"
        self.provider_queue.put(primitive)
        self._ready.set()


def adopt(association: Association, timeout_s: float) -> None:
    """Gives an association our `Socket`, before its threads start."""
    wrapper = association.dul.socket
    assert wrapper and wrapper.socket
    wrapper.__class__ = _ConnectedSocket
    wrapper.socket.settimeout(timeout_s)
    wrapper.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # `Socket.ready` does the waiting instead, and wakes when data arrives.
    association.dul._run_loop_delay = 0


class Caller(AE):
    """Requests one association over a connection that it is given.

    When pynetdicom connects, it keeps the reason for a failure to itself.
    """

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
        adopt(assoc, self._timeout_s)
        assoc.dul.socket = None
        return wrapper


class HandingServer(ThreadedAssociationServer):
    """Hands each new association to `converse` before it starts, on the connection's thread."""

    def __init__(
        self,
        ae: AE,
        address: tuple[str, int],
        contexts: list[PresentationContext],
        converse: Callable[[Association], None],
    ) -> None:
        class Handler(RequestHandler):
            def handle(self) -> None:
                converse(self._create_association())

        super().__init__(ae, address, ae.ae_title, contexts, request_handler=Handler)
        ae._servers.append(self)


def run_to_end(association: Association) -> None:
    """Starts an association that was accepted, and returns once it is over."""
    association.dul.daemon = True
    association.start()
    # Waiting on the connection's own thread frees the place of a caller that hangs up before it
    # asks to associate, such as a port monitor.
    association._dul_ready.wait()
    association.dul.join()
    if association.requestor.primitive is None:
        association.dul.to_user_queue.put(None)  # type: ignore[arg-type]
    association.join()


def quiet_s(association: Association) -> float:
    """How long ago the other side last sent anything."""
    timer = association.dul._idle_timer
    return (timer.timeout or 0) - timer.remaining


def accepted_syntax(association: Association, context_id: int) -> UID:
    return association._accepted_cx[context_id].transfer_syntax[0]
