"""Who is calling. Sessions live in memory: a restart, or a new secret, ends them all."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from starlette.requests import HTTPConnection

from dicom_node.console.links import Tickets
from dicom_node.console.secret import read_secret
from storage.records import people, tokens
from storage.records.people import Person, Role
from storage.schema import Row
from storage.store import Store

SESSION_S = 12 * 3600


@dataclass(frozen=True)
class Caller:
    person: Person | None = None
    """None for whoever has the secret."""
    token_id: int | None = None

    @property
    def role(self) -> Role:
        return self.person.role if self.person else "administrator"


@dataclass(frozen=True)
class _Session:
    secret: str
    account: Row | None
    """As it was at the sign-in."""
    ends_at: float


class Sessions:
    def __init__(self, data_dir: Path, store: Store) -> None:
        self._data_dir, self._store = data_dir, store
        self.tickets = Tickets(data_dir)
        self._open: dict[str, _Session] = {}

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, so each node on a machine needs a name of its own."""
        digest = hashlib.sha256(read_secret(self._data_dir).encode()).hexdigest()
        return f"angionode-{digest[:8]}"

    def is_secret(self, offered: str) -> bool:
        secret = read_secret(self._data_dir)
        return secrets.compare_digest(offered.strip().encode(errors="replace"), secret.encode())

    def start(self, account: Row | None) -> str:
        """The value of a new session's cookie."""
        now, cookie = time.time(), secrets.token_urlsafe(32)
        for key, session in self._open.copy().items():
            if session.ends_at <= now:
                self._open.pop(key, None)
        self._open[cookie] = _Session(read_secret(self._data_dir), account, now + SESSION_S)
        return cookie

    def end(self, request: HTTPConnection) -> None:
        self._open.pop(request.cookies.get(self.cookie_name, ""), None)

    def caller(self, request: HTTPConnection) -> Caller | None:
        """None for a stranger. Asks the database each time, so that changes hold at once."""
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._bearer(offered.strip())
        session = self._open.get(request.cookies.get(self.cookie_name, ""))
        if not (session and time.time() < session.ends_at and self.is_secret(session.secret)):
            return None
        if session.account is None:
            return Caller()
        account = people.find(self._store, session.account.login)
        if account and account.password_hash == session.account.password_hash:
            return Caller(people.person_of(account))
        return None

    def _bearer(self, offered: str) -> Caller | None:
        if self.is_secret(offered):
            return Caller()
        account = tokens.holder(self._store, offered)
        return Caller(people.person_of(account), account.token_id) if account else None
