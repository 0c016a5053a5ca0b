"""The listening socket, with a thread for each connection from its TLS handshake to its end."""

import socket
import ssl
import threading
from collections.abc import Callable
from typing import Any

import structlog
from pynetdicom import AE, Association, build_context
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from dicom_node.network.adapter import HandingServer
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
        super().__init__(ae, (host, port), [build_context(Verification)], converse)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        connection: socket.socket = request
        try:
            connection.settimeout(HANDSHAKE_TIMEOUT_S)
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            self.finish_request(connection, client_address)
        except OSError as error:
            log.warning("connection failed", address=client_address[0], reason=str(error))
        finally:
            connection.close()
            self._slots.release()

    def service_actions(self) -> None:
        """Omits pynetdicom's periodic full garbage collection, which stalls every transfer."""
