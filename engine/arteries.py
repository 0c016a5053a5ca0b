"""The coronary arteries and their SYNTAX segments, by number and in words."""

from collections.abc import Sequence
from typing import Literal

Artery = Literal["left main", "LAD", "circumflex", "RCA"]

NAMES = {
    "1": "proximal RCA",
    "2": "mid RCA",
    "3": "distal RCA",
    "4": "right posterior descending",
    "5": "left main",
    "6": "proximal LAD",
    "7": "mid LAD",
    "8": "distal LAD",
    "9": "first diagonal",
    "9a": "additional first diagonal",
    "10": "second diagonal",
    "10a": "additional second diagonal",
    "11": "proximal circumflex",
    "12": "ramus intermedius",
    "12a": "first marginal",
    "13": "distal circumflex",
    "14": "left posterolateral",
    "14a": "first left posterolateral",
    "15": "left posterior descending",
    "16": "right posterolateral",
    "16a": "first right posterolateral",
    "16b": "second right posterolateral",
    "16c": "third right posterolateral",
    "12b": "second marginal",
    "14b": "second left posterolateral",
}
SEGMENTS = tuple(NAMES)
"""In the order of ARCADE's categories, which is the order of the survey network's channels."""


def artery_of(segment: str) -> Artery:
    number = int(segment.rstrip("abc"))
    if number == 5:
        return "left main"
    if 6 <= number <= 10:
        return "LAD"
    return "circumflex" if 11 <= number <= 15 else "RCA"


def site_name(segments: Sequence[str]) -> str | None:
    """One segment in words, or two as alternatives, such as "proximal or mid LAD"."""
    if len(segments) != 2:
        return NAMES[segments[0]] if segments else None
    first, second = (NAMES[segment] for segment in segments)
    (place, _, vessel), (_, _, other_vessel) = first.partition(" "), second.partition(" ")
    return f"{place if vessel == other_vessel else first} or {second}"
