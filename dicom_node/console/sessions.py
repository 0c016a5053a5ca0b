"""Who is signed in. Sessions live in memory: a restart, or a new secret, ends them all."""

import hashlib
import secrets
import time
from pathlib import Path

from starlette.requests import HTTPConnection

from dicom_node.console.links import Tickets
from dicom_node.console.secret import read_secret

SESSION_S = 12 * 3600


class Sessions:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self.tickets = Tickets(data_dir)
        self._open: dict[str, tuple[str, float]] = {}
        """By token: the secret that opened it, and when it ends."""

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, so each node on a machine needs a name of its own."""
        digest = hashlib.sha256(read_secret(self._data_dir).encode()).hexdigest()
        return f"angionode-{digest[:8]}"

    def is_secret(self, offered: str) -> bool:
        secret = read_secret(self._data_dir)
        return secrets.compare_digest(offered.strip().encode(errors="replace"), secret.encode())

    def start(self) -> str:
        now, token = time.time(), secrets.token_urlsafe(32)
        self._open = {key: value for key, value in self._open.items() if value[1] > now}
        self._open[token] = (read_secret(self._data_dir), now + SESSION_S)
        return token

    def end(self, request: HTTPConnection) -> None:
        self._open.pop(request.cookies.get(self.cookie_name, ""), None)

    def admits(self, request: HTTPConnection) -> bool:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.is_secret(offered)
        secret, ends_at = self._open.get(request.cookies.get(self.cookie_name, ""), ("", 0.0))
        return time.time() < ends_at and self.is_secret(secret)
