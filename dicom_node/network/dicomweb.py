"""Sends to a DICOMweb server by STOW-RS."""

import uuid
from collections.abc import Generator, Sequence
from typing import Any

import requests

from dicom_node.config import Config, Peer
from dicom_node.network.outgoing import Answer, BrokenOffError, Parcel, PeerError, answer_to

FAILED_SOP_SEQUENCE, FAILURE_REASON = "00081198", "00081197"
# Any other status says that the server, or our access to it, is at fault.
ABOUT_THE_OBJECT = (200, 202, 400, 409, 413, 415)
NO_SUCH_UID = "2.25.0"


class WebDestination:
    def __init__(self, config: Config, peer: Peer) -> None:
        self._config, self._peer = config, peer

    def echo(self) -> None:
        with self._session() as session:
            reply = self._request(session, "GET", params={"StudyInstanceUID": NO_SUCH_UID})
        # A server that stores but does not search answers 405 or 501.
        if reply.status_code not in (200, 204, 405, 501):
            raise PeerError(f"it answered HTTP {reply.status_code}")

    def send(self, parcels: Sequence[Parcel]) -> Generator[Answer, None, None]:
        with self._session() as session:
            for parcel in parcels:
                boundary = uuid.uuid4().hex
                head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n"
                body = head.encode() + parcel.path.read_bytes() + f"\r\n--{boundary}--\r\n".encode()
                kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
                reply = self._request(session, "POST", data=body, headers={"Content-Type": kind})
                yield _answer(reply)

    def _session(self) -> requests.Session:
        peer, files = self._peer, self._config.tls
        session = requests.Session()
        # A proxy from the environment would be a connection to something that is not a peer.
        session.trust_env = False
        session.headers["Accept"] = "application/dicom+json"
        if peer.token:
            session.headers["Authorization"] = f"Bearer {peer.token.get_secret_value().strip()}"
        if peer.username and peer.password:
            session.auth = (peer.username, peer.password.get_secret_value())
        if files.trusted:
            session.verify = str(files.trusted)
        if files.certificate:
            session.cert = (str(files.certificate), str(files.key))
        return session

    def _request(self, session: requests.Session, method: str, **options: Any) -> requests.Response:
        url, timeout_s = f"{self._peer.url}/studies", self._config.delivery.timeout_s
        try:
            return session.request(method, url, timeout=timeout_s, allow_redirects=False, **options)
        except (OSError, ValueError) as error:
            raise PeerError(f"cannot reach {url}: {_root_cause(error)}") from error


def _answer(reply: requests.Response) -> Answer:
    code = reply.status_code
    if code not in ABOUT_THE_OBJECT:
        raise (BrokenOffError if code == 500 else PeerError)(f"it answered HTTP {code}")
    if "html" in reply.headers.get("Content-Type", "") and code < 300:
        raise PeerError("it answered with a web page; is `url` the DICOMweb root?")
    try:
        failure = reply.json()[FAILED_SOP_SEQUENCE]["Value"][0]
    except (ValueError, LookupError, TypeError):
        return (
            Answer("stored") if code < 300 else Answer("refused", f"The peer answered HTTP {code}")
        )
    try:
        return answer_to(int(failure[FAILURE_REASON]["Value"][0]) or 0x0110)
    except (ValueError, LookupError, TypeError):
        return Answer("refused", "The peer listed the object as failed")


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or type(error).__name__
