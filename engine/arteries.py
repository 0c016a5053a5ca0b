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
PARENTS: dict[str, str | None] = {
    **{"1": None, "2": "1", "3": "2", "4": "3", "16": "3", "16a": "16", "16b": "16", "16c": "16"},
    **{"5": None, "6": "5", "7": "6", "8": "7", "9": "6", "9a": "6", "10": "7", "10a": "7"},
    **{"11": "5", "12": "5", "12a": "11", "12b": "11", "13": "11"},
    **{"14": "13", "14a": "13", "14b": "13", "15": "13"},
}
"""The segment that feeds each one."""


def depth_of(segment: str) -> int:
    """How many segments lie upstream of it."""
    parent = PARENTS[segment]
    return 0 if parent is None else 1 + depth_of(parent)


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
