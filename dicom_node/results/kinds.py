"""The kinds of result object. Importing this loads only the standard library."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

Kind = Literal["key_image", "seg", "sr", "sr_3d", "picture", "presentation"]
"""`sr_3d` is the same report as `sr`, stored as Comprehensive 3D SR."""
StudyKind = Literal[Kind, "pdf"]
"""A study has every kind that a run has, and its report as an Encapsulated PDF."""

KINDS: tuple[Kind, ...] = get_args(Kind)
"""In sending order: an object follows those that it refers to."""
DEFAULT_KINDS: frozenset[Kind] = frozenset({"seg", "sr", "picture", "presentation"})
STUDY_DEFAULTS: frozenset[StudyKind] = frozenset({*DEFAULT_KINDS, "pdf"})


@dataclass(frozen=True)
class Reference:
    """An instance in the run's study."""

    sop_class_uid: str
    sop_instance_uid: str
    series_instance_uid: str


def with_companions(kinds: Collection[Kind]) -> tuple[Kind, ...]:
    """Adds the key image, on which a segmentation is shown, and puts the kinds in sending order."""
    return tuple(k for k in KINDS if k in kinds or (k == "key_image" and "seg" in kinds))
