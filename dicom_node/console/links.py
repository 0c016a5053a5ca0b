"""Links that sign in once. A browser's history keeps a link, so it holds a ticket, not the secret.

A ticket is signed with the secret, so making one writes nothing and works on a full disk.
"""

import hmac
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dicom_node.console.secret import read_secret
from storage import presence

ADDRESS_FILE = "console-address"
LINK_S = 600


@contextmanager
def announced(data_dir: Path, address: str) -> Iterator[None]:
    """Within the block, `sign_in_link` leads to this address."""
    with presence.holding(data_dir / ADDRESS_FILE) as file:
        # Written over the last start's, which needs no room on the disk.
        file.write(f"{address}\n".encode())
        file.truncate()
        yield


def sign_in_link(data_dir: Path) -> str | None:
    """None when no console is running. A browser sends the fragment to no server or log."""
    path = data_dir / ADDRESS_FILE
    if not presence.is_held(path):
        return None
    claim = f"{int(time.time())}.{secrets.token_hex(8)}"
    return f"{path.read_text().strip()}/sign-in#{claim}.{_signature(data_dir, claim)}"


class Tickets:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._spent: set[str] = set()
        self._lock = threading.Lock()

    def spend(self, ticket: str) -> bool:
        """Whether it was genuine, fresh and unused."""
        claim, _, signature = ticket.rpartition(".")
        if not ticket.isascii() or not hmac.compare_digest(
            signature, _signature(self._data_dir, claim)
        ):
            return False
        with self._lock:
            was_spent = claim in self._spent
            self._spent.add(claim)
        return not was_spent and abs(time.time() - int(claim.partition(".")[0])) < LINK_S


def _signature(data_dir: Path, claim: str) -> str:
    # A restart forgets which tickets were spent, so each is good for one start of the console.
    started_ns = (data_dir / ADDRESS_FILE).stat().st_mtime_ns
    message = f"{started_ns}.{claim}".encode()
    return hmac.new(read_secret(data_dir).encode(), message, "sha256").hexdigest()[:32]
