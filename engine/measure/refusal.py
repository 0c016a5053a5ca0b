"""Declining to give a number."""

from engine.findings.reasons import REFUSALS, Refusal


class Unmeasurable(Exception):
    """The message is the reason as a report gives it, and `reason` is its code."""

    def __init__(self, reason: Refusal) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return REFUSALS[self.reason]
