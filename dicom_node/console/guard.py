"""What every request passes before any route sees it: host, origin, sign-in, role and size."""

import re
from collections.abc import Callable
from urllib.parse import quote

import structlog
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dicom_node.config.settings import Console
from dicom_node.config.values import EVERY_ADDRESS
from dicom_node.console.roles import may
from dicom_node.console.sessions import Sessions
from dicom_node.logs import locate

PROBES = ("/healthz", "/readyz")
"""Orchestrators call these by any address, so their Host is not checked."""
OPEN = (*PROBES, "/metrics", "/sign-in", "/api/session")
UPLOAD = "/api/uploads"
SMALL_BODY_BYTES = 16_000
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

log = structlog.get_logger()


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        settings: Console,
        sessions: Sessions,
        explain: Callable[[Request, Exception], Response],
    ) -> None:
        self._app, self._settings, self._sessions = app, settings, sessions
        self._explain = explain
        hosts = ("localhost", "127.0.0.1", "::1", settings.host, *settings.allowed_hosts)
        self._hosts = {host.lower() for host in hosts} - set(EVERY_ADDRESS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False
        received_bytes = 0

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if problem := self._too_large(scope["path"], received_bytes):
                raise HTTPException(413, problem)
            return message

        try:
            answer = await self._refusal(Request(scope)) or self._app
            await answer(scope, receive_within_limit, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:  # noqa: BLE001 (logged without its text, which may name a patient)
            log.error("console request failed", error=locate(error))
            if not has_started:
                failure = _problem(500, "The console failed. The node's log says where.")
                await failure(scope, receive, send_with_headers)

    async def _refusal(self, request: Request) -> Response | None:
        path, host = request.scope["path"], request.headers.get("host", "").lower()
        if path not in PROBES and re.sub(r":\d+$", "", host).strip("[]") not in self._hosts:
            return _problem(400, "This host name is not in console.allowed_hosts.")
        if request.method not in ("GET", "HEAD") and not _is_from_own_page(request, host):
            return _problem(403, "The request did not come from the console's own pages.")
        request.state.caller = None
        if path not in OPEN and not path.startswith("/static/"):
            caller = request.state.caller = await run_in_threadpool(self._sessions.caller, request)
            if caller is None:
                return _sign_in_first(path)
            if not may(caller.role, f"{request.method} {path}"):
                return self._explain(request, HTTPException(403, "This is for administrators."))
        problem = self._too_large(path, int(request.headers.get("content-length", 0)))
        return _problem(413, problem) if problem else None

    def _too_large(self, path: str, size_bytes: int) -> str | None:
        if path != UPLOAD:
            return "The request is too large." if size_bytes > SMALL_BODY_BYTES else None
        limit_mb = self._settings.max_upload_mb
        is_over = size_bytes > limit_mb * 1e6
        return f"The file is over {limit_mb:g} MB (console.max_upload_mb)." if is_over else None


def _is_from_own_page(request: Request, host: str) -> bool:
    """SameSite alone would trust every other port of this machine."""
    # Only the browser can set this, and it holds where a proxy drops the port from Host.
    if request.headers.get("sec-fetch-site") == "same-origin":
        return True
    if origin := request.headers.get("origin"):
        return origin.lower() in (f"{request.scope['scheme']}://{host}", f"https://{host}")
    # Browsers name the origin of whatever changes something; other programs have no cookie.
    return "cookie" not in request.headers


def _sign_in_first(path: str) -> Response:
    if not path.startswith("/api/"):
        return RedirectResponse(f"/sign-in?then={quote(path)}", 303)
    refusal = _problem(401, "Sign in, or send an API token or the secret as a bearer token.")
    refusal.headers["WWW-Authenticate"] = "Bearer"
    return refusal


def _problem(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
