"""What a sender needs of a peer, whichever protocol it speaks."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

ALREADY_STORED = 0x0111


class PeerError(Exception):
    """The peer as a whole is away, busy or refusing us, so everything for it waits."""


class BrokenOffError(PeerError):
    """The peer failed in the middle of one object, which may itself be the cause."""


@dataclass(frozen=True)
class Parcel:
    path: Path
    sop_class_uid: str
    sop_instance_uid: str
    is_still_due: Callable[[], bool] = lambda: True
    """Asked at the last moment, since a peer may take a long time to accept the call."""


@dataclass(frozen=True)
class Answer:
    verdict: Literal["stored", "later", "refused"]
    reason: str | None = None


class Destination(Protocol):
    def echo(self) -> None: ...

    def send(self, parcels: Sequence[Parcel]) -> Generator[Answer, None, None]:
        """Answers for each parcel in turn, and ends at one that is no longer due."""


def answer_to(status: int, comment: str = "") -> Answer:
    """Reads a C-STORE status, or the failure reason of STOW-RS, which uses the same numbers."""
    said = f"The peer answered {status:04X} {comment}".strip()
    if status == 0:
        return Answer("stored")
    if status in (0x0001, 0x0107, 0x0116, ALREADY_STORED) or status >> 12 == 0xB:
        return Answer("stored", said)
    out_of_resources = status >> 8 == 0xA7 or status == 0x0213
    return Answer("later" if out_of_resources else "refused", said)
