"""The listening socket, with a thread for each connection from its TLS handshake to its end."""

import socket
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any

import structlog
from pynetdicom import AE, Association, build_context
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from dicom_node.network.adapter import HandingServer
from dicom_node.network.greeting import Lobby, read_greeting
from dicom_node.network.transport import PDU_BYTES

MAX_CONNECTIONS = 128
HANDSHAKE_TIMEOUT_S = 10

log = structlog.get_logger()


class Server(HandingServer):
    request_queue_size = MAX_CONNECTIONS
    daemon_threads = True

    def __init__(self, host: str, port: int, converse: Callable[[Association], None]) -> None:
        """`converse` is handed each new association, to start it and see it to its end."""
        ae = AE()
        ae.maximum_pdu_size = PDU_BYTES
        ae.maximum_associations = MAX_CONNECTIONS
        ae.acse_timeout = HANDSHAKE_TIMEOUT_S
        # pynetdicom would shake hands in the accepting thread, where one silent caller stops all.
        self.tls: ssl.SSLContext | None = None
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        self._lobby = Lobby(MAX_CONNECTIONS)
        self._call = threading.local()
        self._converse = converse
        super().__init__(ae, (host, port), [build_context(Verification)], self._hand_over)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if displaced := self._lobby.enter(request, client_address[0]):
            _log_failure(displaced, f"it was the longest silent of {MAX_CONNECTIONS} callers")
        return True

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        connection: socket.socket = request
        deadline = time.monotonic() + HANDSHAKE_TIMEOUT_S
        try:
            connection.settimeout(HANDSHAKE_TIMEOUT_S)
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            self._call.greeting = read_greeting(connection, deadline)
            self._lobby.leave(request)
            if self._call.greeting:
                self._associate(connection, client_address)
        except TimeoutError:
            _log_failure(client_address[0], f"it was silent for {HANDSHAKE_TIMEOUT_S} s")
        except OSError as error:
            _log_failure(client_address[0], str(error))
        finally:
            self._lobby.leave(request)
            connection.close()

    def _associate(self, connection: socket.socket, client_address: Any) -> None:
        if not self._slots.acquire(blocking=False):
            raise OSError(f"{MAX_CONNECTIONS} associations are open")
        try:
            self.finish_request(connection, client_address)
        finally:
            self._slots.release()

    def _hand_over(self, association: Association) -> None:
        association.dul.socket.unread = bytes(self._call.greeting)  # type: ignore[union-attr]
        self._converse(association)
        if association.requestor.primitive is None:
            raise OSError("its request to associate is not valid")

    def service_actions(self) -> None:
        """Omits pynetdicom's periodic full garbage collection, which stalls every transfer."""


def _log_failure(address: str, reason: str) -> None:
    log.warning("connection failed", address=address, reason=reason)
