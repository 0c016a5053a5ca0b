"""Slows the guessing of passwords. The counts are in memory, so they hold on a full disk too."""

import math
import threading
import time
from dataclasses import dataclass

import structlog
from fastapi import HTTPException

from storage.records import people
from storage.schema import Row
from storage.store import Store

WINDOW_S = 300
OF_LOGIN_FROM_ADDRESS, OF_LOGIN, FROM_ADDRESS = 5, 20, 100
"""Wrong passwords within the window. One address alone cannot shut a person out of the others."""

log = structlog.get_logger()


@dataclass(frozen=True)
class _Guess:
    login: str
    address: str
    at: float


class Passwords:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._wrong: list[_Guess] = []
        # One at a time, so that none slips past a limit, and hashing takes its memory only once.
        self._lock = threading.Lock()

    def check(self, login: str, password: str, address: str) -> Row | None:
        """The account, if this is its password. A login that no one has is counted alike."""
        with self._lock:
            guess = _Guess(people.as_login(login), address, time.monotonic())
            self._wrong = [x for x in self._wrong if guess.at - x.at < WINDOW_S]
            if wait_s := math.ceil(_wait_s(guess, self._wrong)):
                problem = f"Too many wrong passwords. Try again in {wait_s} seconds."
                raise HTTPException(429, problem, {"Retry-After": str(wait_s)})
            if account := people.verify(self._store, login, password):
                return account
            self._wrong.append(guess)
        # What was typed as a login may be a password, so only a real one is logged.
        meant = people.find(self._store, login)
        log.warning("wrong password", login=meant and meant.login, address=address)
        return None


def _wait_s(guess: _Guess, wrong: list[_Guess]) -> float:
    of_login = [x for x in wrong if x.login == guess.login]
    counted = (
        (OF_LOGIN_FROM_ADDRESS, [x for x in of_login if x.address == guess.address]),
        (OF_LOGIN, of_login),
        (FROM_ADDRESS, [x for x in wrong if x.address == guess.address]),
    )
    ends = (alike[-most].at + WINDOW_S for most, alike in counted if len(alike) >= most)
    return max(ends, default=guess.at) - guess.at
