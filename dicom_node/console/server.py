"""The console's port and thread. Nothing that goes wrong here stops the DICOM service."""

import errno
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

import structlog

from dicom_node.config.settings import Console
from dicom_node.config.values import EVERY_ADDRESS
from dicom_node.console.links import announced, sign_in_link

if TYPE_CHECKING:
    from dicom_node.service.node import Node

STOP_S = 3

log = structlog.get_logger()


@contextmanager
def running_console(node: "Node") -> Iterator[str | None]:
    """Gives a link that signs in, or None after logging why there is no console."""
    settings, data_dir = node.config.console, node.config.data_dir
    with ExitStack() as stack:
        link = None
        try:
            tls = tls_context(settings)
            listener = stack.enter_context(_listen(settings))
            address = _address(settings, listener.getsockname()[1])
            stack.enter_context(announced(data_dir, address))
            link = sign_in_link(data_dir)
        except (OSError, UnicodeError) as error:
            log.error("no console; DICOM is not affected", reason=str(error))
        else:
            stopping = threading.Event()
            thread = threading.Thread(
                target=_serve, args=(node, listener, tls, stopping), name="console", daemon=True
            )
            thread.start()
            stack.callback(thread.join, STOP_S + 1)
            stack.callback(stopping.set)
            log.info("console", address=address, sign_in="run `angionode console`")
        yield link


def tls_context(settings: Console) -> ssl.SSLContext | None:
    if not settings.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # Without a password OpenSSL would wait at a prompt.
        context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        raise OSError(
            f"console.certificate, console.key: give a matching, unencrypted PEM pair ({error})"
        ) from error
    return context


def _listen(settings: Console) -> socket.socket:
    """Where the default port is taken, as by a second node, any free one will do."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        if error.errno != errno.EADDRINUSE or "port" in settings.model_fields_set:
            raise
        listener = socket.create_server((settings.host, 0), family=family)
    # Connections inherit this. Without it each small reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(settings: Console, port: int) -> str:
    own = "localhost" if settings.host in EVERY_ADDRESS else settings.host
    host = next(iter(settings.allowed_hosts), own) if settings.certificate else own
    scheme = "https" if settings.certificate else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def _serve(
    node: "Node", listener: socket.socket, tls: ssl.SSLContext | None, stopping: threading.Event
) -> None:
    # The web framework is loaded for the first visitor, so it never delays the node's start.
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        while not selector.select(0.1):
            if stopping.is_set():
                return
    import uvicorn

    from dicom_node.console.app import create_app

    class Server(uvicorn.Server):
        async def on_tick(self, counter: int) -> bool:
            return await super().on_tick(counter) or stopping.is_set()

    app = create_app(node)
    config = uvicorn.Config(
        app,
        # Its logs would quote searches, which name patients.
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=STOP_S,
    )
    config.load()
    config.ssl = tls
    with closing(app.state.projector), closing(app.state.gauge):
        Server(config).run([listener])
