"""Decides from an object's header whether it is analysed, and where its results go."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pydicom import Dataset
from pydicom.multival import MultiValue

from dicom_node.config import Config, Rule
from dicom_node.reading import support
from dicom_node.reading.header import number
from dicom_node.results.kinds import AnyKind
from engine.errors import UnreadableError, check_size


@dataclass(frozen=True)
class Route:
    skip_reason: str | None = None
    destinations: dict[str, tuple[AnyKind, ...]] = field(default_factory=dict)
    steps: tuple[str, ...] = ()
    """What each rule made of the object, for `angionode explain`."""


def route(config: Config, header: Dataset, calling_ae: str, called_ae: str) -> Route:
    if support.is_own_result(header):
        return Route("a result that this product made")
    if reason := support.why_not_angiogram(header) or _why_too_large(header):
        return Route(reason)
    steps, chosen = [], None
    for rule in config.rules:
        mismatch = _mismatch(rule, header, calling_ae, called_ae)
        steps.append(f"rule {rule.name!r}: {f'{mismatch} differs' if mismatch else 'matches'}")
        if not mismatch:
            chosen = rule
            break
    if chosen and chosen.action == "skip":
        return Route(f"skipped by rule {chosen.name!r}", steps=tuple(steps))
    is_capture = header.SOPClassUID in support.SECONDARY_CAPTURES
    if is_capture and frame_count(header) == 1 and not (chosen and chosen.include_stills):
        return Route("a still: a Secondary Capture of one frame", steps=tuple(steps))
    return Route(None, config.destinations(chosen.send_to if chosen else None), tuple(steps))


def frame_count(header: Dataset) -> int:
    return int(min(max(number(header, "NumberOfFrames") or 1, 1), 2**31 - 1))


def _why_too_large(header: Dataset) -> str | None:
    """Such an object is sound, so it is skipped: a refusal would fail its study's transfer."""
    rows, columns = (max(int(number(header, side) or 1), 1) for side in ("Rows", "Columns"))
    try:
        check_size(rows, columns, frame_count(header))
    except UnreadableError as error:
        return str(error)
    return None


def _mismatch(rule: Rule, header: Dataset, calling_ae: str, called_ae: str) -> str | None:
    """The first of the rule's conditions that does not hold."""
    conditions = [
        ("calling_ae", rule.calling_ae, [calling_ae]),
        ("called_ae", rule.called_ae, [called_ae]),
        *((key, patterns, _texts(header, key)) for key, patterns in rule.match.items()),
    ]
    for name, patterns, values in conditions:
        if not any(_fits(value, pattern) for value in values for pattern in patterns):
            return name
    return None


def _fits(value: str, pattern: str) -> bool:
    """Only * and ? are wild, as in C-FIND."""
    return fnmatchcase(value.strip().casefold(), pattern.strip().casefold().replace("[", "[[]"))


def _texts(header: Dataset, keyword: str) -> list[str]:
    value = header.get(keyword)
    if isinstance(value, MultiValue):
        return [*map(str, value), "\\".join(map(str, value))]
    return ["" if value is None else str(value)]
