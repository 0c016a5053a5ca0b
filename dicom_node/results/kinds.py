"""The kinds of result object. Importing this loads only the standard library."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

Kind = Literal["key_image", "seg", "sr", "sr_3d", "picture", "presentation"]
"""`sr_3d` is the same report as `sr`, stored as Comprehensive 3D SR."""
StudyKind = Literal[Kind, "pdf"]
"""A study has every kind that a run has, and its report as an Encapsulated PDF."""
AnyKind = Literal[StudyKind, "shared_picture", "study"]
"""Also a run's picture in its study's one series of pictures, and a wait for the study's report."""
Deliver = Literal["study", "run"]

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


def with_companions(kinds: Collection[str]) -> tuple[StudyKind, ...]:
    """Adds the key image, on which a segmentation is shown, and puts the kinds in sending order."""
    ordered: tuple[StudyKind, ...] = (*KINDS, "pdf")
    return tuple(k for k in ordered if k in kinds or (k == "key_image" and "seg" in kinds))


def asked_of_a_run(kinds: Collection[StudyKind], deliver: Deliver) -> tuple[AnyKind, ...]:
    """What a peer that takes these kinds is to get for each run."""
    if deliver == "run":
        return tuple(kind for kind in with_companions(kinds) if kind != "pdf")
    return ("shared_picture", "study") if "picture" in kinds else ("study",)


def made_with_the_analysis(asked: Collection[str]) -> tuple[AnyKind, ...]:
    """A run that goes out with its study still has its own SEG and SR, for the console."""
    own = DEFAULT_KINDS - {"picture"} if "study" in asked else () if asked else DEFAULT_KINDS
    shared: tuple[AnyKind, ...] = ("shared_picture",) if "shared_picture" in asked else ()
    return *with_companions({*asked, *own}), *shared
