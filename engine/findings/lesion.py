"""A lesion: where it is, what each frame showed of it, and its figures on its own frame."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from engine.arteries import SEGMENTS, Artery, site_name
from engine.findings.measurement import Measurement
from engine.findings.reasons import Refusal
from engine.findings.shapes import Box, Outline, Point, middle

LesionKind = Literal["stenosis", "possible occlusion", "unmeasured"]
Verdict = Literal["accepted", "changed", "added", "rejected"]


@dataclass(frozen=True)
class Proposal:
    """A place that a network suspects, in one frame."""

    box: Box
    score: float
    region: Outline = field(repr=False)
    """The diseased stretch at about the healthy vessel's width; it does not follow the lumen."""


@dataclass(frozen=True)
class Observation:
    """What one frame alone shows of a lesion."""

    frame_index: int
    point: Point
    """Where the lesion lies in that frame."""
    ds_percent: float | None = None
    reason: Refusal | None = None
    """Why that frame gives no DS."""


@dataclass(frozen=True)
class Judgement:
    """What a review has made of a lesion."""

    verdict: Verdict
    author: str
    """Of its last edit."""
    software_ds_percent: float | None = None
    """What the software itself reads there."""


@dataclass(frozen=True, repr=False)
class Lesion(Proposal):
    frame_index: int = 0
    """From 0: the frame that the box, the outlines and the MLD line belong to."""
    measurement: Measurement | None = None
    reason: Refusal | None = None
    """Set exactly when there is no measurement."""
    artery: Artery | None = None
    segments: tuple[str, ...] = ()
    """Its SYNTAX segment, such as "6" or "12a"; two where both are possible; none if unsure."""
    observations: tuple[Observation, ...] = ()
    ds_spread: float | None = None
    """The range of DS over the frames in which it was measured, in points."""
    ds_interval: tuple[float, float] | None = None
    """Where DS would lie nine times in ten if other frames of this run were read."""
    id: str = ""
    """A UID, which is also its Tracking UID in DICOM. An analysis gives one where it is empty."""
    review: Judgement | None = None

    def __post_init__(self) -> None:
        if (self.measurement is None) == (self.reason is None):
            raise ValueError("A lesion has either a measurement or the reason why it has none.")
        if len(self.segments) > 2 or not set(self.segments) <= set(SEGMENTS):
            raise ValueError(f"A lesion lies in at most two of the segments {', '.join(SEGMENTS)}.")

    def __repr__(self) -> str:
        figure = f"DS {self.ds_percent:.0f}%" if self.measurement else self.reason
        return f"<Lesion: {self.kind}, {self.site or 'site unknown'}, {figure}, frame {self.frame}>"

    @property
    def kind(self) -> LesionKind:
        if self.measurement:
            return "stenosis"
        return "possible occlusion" if self.reason == "gap" else "unmeasured"

    @property
    def frame(self) -> int:
        """Counted from 1, as DICOM and viewers do."""
        return self.frame_index + 1

    @property
    def segment(self) -> str | None:
        return self.segments[0] if len(self.segments) == 1 else None

    @property
    def site(self) -> str | None:
        """In words, such as "proximal LAD" or "proximal or mid LAD"."""
        return site_name(self.segments) or self.artery

    @property
    def point(self) -> Point:
        """The narrowest place or, without a measurement, the middle of the box."""
        return self.measurement.mld_point if self.measurement else middle(self.box)

    @property
    def points(self) -> dict[int, Point]:
        """Where it lies, by the index of each frame in which that is known."""
        return {x.frame_index: x.point for x in self.observations} | {self.frame_index: self.point}

    @property
    def verdict(self) -> Verdict | None:
        return self.review.verdict if self.review else None

    @property
    def is_persons(self) -> bool:
        """Then the detector's score says nothing of it."""
        return self.verdict in ("added", "changed")

    @property
    def ds_percent(self) -> float | None:
        return self.measurement.ds_percent if self.measurement else None


def severity(lesion: Lesion) -> float:
    """Higher is worse: a possible occlusion is 100 or more, and what has no number is negative."""
    if lesion.measurement:
        return lesion.measurement.ds_percent
    return lesion.score + (101 if lesion.kind == "possible occlusion" else -2)


def identified(lesions: Iterable[Lesion], origin: str) -> tuple[Lesion, ...]:
    """With ids that are the same whenever the same run, named by `origin`, gives these lesions."""

    def uid(number: int, lesion: Lesion) -> str:
        name = repr((origin, number, lesion.frame_index, lesion.region, lesion.ds_percent))
        return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}"

    return tuple(replace(x, id=uid(number, x)) for number, x in enumerate(lesions))
