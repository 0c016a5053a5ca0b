"""Sends to a DICOMweb server by STOW-RS."""

import base64
import ssl
import uuid
from collections.abc import Generator, Sequence
from itertools import takewhile
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from dicom_node.config import Config, ConfigError, Peer
from dicom_node.network import tls
from dicom_node.network.outgoing import (
    ALREADY_STORED,
    Answer,
    BrokenOffError,
    Parcel,
    PeerError,
    answer_to,
)

FAILED_SOP_SEQUENCE, OTHER_FAILURES_SEQUENCE, FAILURE_REASON = "00081198", "0008119A", "00081197"
ABOUT_THE_OBJECT = (200, 202, 400, 409, 413, 415, 422)
MAYBE_THE_OBJECT = {408, *range(500, 600)} - {503}
"""A server, or the gateway before it, may fail or time out on one kind and store the rest.

Any other status says that the server as a whole, or our access to it, is at fault.
"""
# Azure's DICOM service says B00E for an object that it has, and B00F for one that it is still
# writing, or has failed to write.
DUPLICATE, BEING_WRITTEN = (ALREADY_STORED, 0xB00E), 0xB00F
NO_SUCH_UID = "2.25.0"
WRONG_ROOT = "is `url` the DICOMweb root?"


class _Tls(HTTPAdapter):
    """Trusts what DICOM's TLS does. Left alone, requests trusts its own list of authorities."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, ssl_context=self._context, **options)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """This would add that list to the context."""


class WebDestination:
    def __init__(self, config: Config, peer: Peer) -> None:
        self._config, self._peer = config, peer

    def echo(self) -> None:
        with self._session() as session:
            reply = self._request(session, "GET", params={"StudyInstanceUID": NO_SUCH_UID})
            if reply.status_code not in (200, 204, 404, 405, 501):
                raise PeerError(f"it answered HTTP {reply.status_code}")
            if reply.status_code == 204 or (reply.status_code == 200 and _is(reply, "dicom+json")):
                return
            # A server that stores but does not search shows itself by its answer to no object.
            reply = self._store(session, None)
        is_about_content = reply.status_code in (204, 400, 409, 415) and not _is(reply, "html")
        if not (is_about_content or _is(reply, "dicom+")):
            raise PeerError(f"it answered HTTP {reply.status_code}; {WRONG_ROOT}")

    def send(self, parcels: Sequence[Parcel]) -> Generator[Answer, None, None]:
        with self._session() as session:
            for parcel in takewhile(lambda parcel: parcel.is_still_due(), parcels):
                yield _answer(self._store(session, parcel.path.read_bytes()))

    def _store(self, session: requests.Session, content: bytes | None) -> requests.Response:
        boundary = uuid.uuid4().hex
        head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        body = (
            b"" if content is None else head + content + b"\r\n"
        ) + f"--{boundary}--\r\n".encode()
        kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
        return self._request(session, "POST", data=body, headers={"Content-Type": kind})

    def _session(self) -> requests.Session:
        peer = self._peer
        session = requests.Session()
        # A proxy from the environment would be a connection to something that is not a peer.
        session.trust_env = False
        session.headers["Accept"] = "application/dicom+json"
        if peer.token:
            session.headers["Authorization"] = f"Bearer {peer.token.get_secret_value().strip()}"
        if peer.username and peer.password:
            # `session.auth` would send Latin-1.
            pair = f"{peer.username}:{peer.password.get_secret_value()}".encode()
            session.headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        if str(peer.url).lower().startswith("https:"):
            try:
                session.mount("https://", _Tls(tls.client_context(self._config)))
            except ConfigError as error:
                raise PeerError(str(error)) from error
        return session

    def _request(self, session: requests.Session, method: str, **options: Any) -> requests.Response:
        url, timeout_s = f"{self._peer.url}/studies", self._config.delivery.timeout_s
        try:
            return session.request(method, url, timeout=timeout_s, allow_redirects=False, **options)
        except (OSError, ValueError) as error:
            cause = _root_cause(error)
            reason = getattr(cause, "strerror", None) or type(cause).__name__
            # The object may be why the server hung up or fell silent, and must not hold up others.
            has_hung_up = isinstance(cause, ConnectionResetError | BrokenPipeError)
            if has_hung_up or isinstance(error, requests.ReadTimeout):
                raise BrokenOffError(f"{url} broke off: {reason}") from error
            raise PeerError(f"cannot reach {url}: {reason}") from error


def _answer(reply: requests.Response) -> Answer:
    code = reply.status_code
    if code not in ABOUT_THE_OBJECT:
        raise (BrokenOffError if code in MAYBE_THE_OBJECT else PeerError)(
            f"it answered HTTP {code}"
        )
    if _is(reply, "html") and code < 300:
        raise PeerError(f"it answered with a web page; {WRONG_ROOT}")
    for sequence in (FAILED_SOP_SEQUENCE, OTHER_FAILURES_SEQUENCE):
        try:
            failure = reply.json()[sequence]["Value"][0]
        except (ValueError, LookupError, TypeError):
            continue
        return _answer_to_failure(failure)
    return Answer("stored") if code < 300 else Answer("refused", f"The peer answered HTTP {code}")


def _answer_to_failure(failure: Any) -> Answer:
    """What is listed as failed is not stored, even with a number that C-STORE has for a warning."""
    try:
        reason = int(failure[FAILURE_REASON]["Value"][0])
    except (ValueError, LookupError, TypeError):
        return Answer("refused", "The peer listed the object as failed")
    said = f"The peer answered {reason:04X}"
    if reason in DUPLICATE:
        return Answer("stored", said)
    is_passing = reason == BEING_WRITTEN or answer_to(reason).verdict == "later"
    return Answer("later" if is_passing else "refused", said)


def _is(reply: requests.Response, kind: str) -> bool:
    return kind in reply.headers.get("Content-Type", "").lower()


def _root_cause(error: BaseException) -> BaseException:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error
