"""Declining to give a catheter's width."""

from typing import Literal

CatheterRefusal = Literal["no catheter", "uneven", "uncertain"]
CATHETER_REFUSALS: dict[CatheterRefusal, str] = {
    "no catheter": "No catheter was found there. Click a clear, straight stretch of it.",
    "uneven": "The width changes along this stretch, which a catheter's does not. "
    "Click a stretch that nothing overlaps.",
    "uncertain": "The catheter is too thin, faint or blurred here to give a scale. "
    "Try another stretch or frame, or draw a known length.",
}


class NoCatheter(Exception):
    """The message is a sentence for the person who clicked, and `reason` is its code."""

    def __init__(self, reason: CatheterRefusal) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return CATHETER_REFUSALS[self.reason]
