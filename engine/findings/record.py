"""The fields of an analysis, and the rules that every analysis keeps."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from engine.arteries import Artery
from engine.findings.lesion import Lesion, identified, severity
from engine.findings.measurement import Method
from engine.findings.reasons import Cause
from engine.findings.run import Calibration
from engine.findings.shapes import Box, Point

Status = Literal["analysed", "skipped", "failed"]

USUAL_MIN_DS_PERCENT = 30.0
"""Below this, a narrowing is an irregular wall rather than a stenosis."""


@dataclass(frozen=True)
class Extent:
    """The size of what was analysed."""

    rows: int
    columns: int
    frame_count: int
    pixel_aspect: float = 1.0


@dataclass(frozen=True)
class Settings:
    """All that decides the findings, besides the pixels and the bundle's weights."""

    method: Method
    min_ds_percent: float
    mask_threshold: float
    score_threshold: float
    min_area_px: float
    frame_index: int | None = None
    """From 0, where a person chose the frame."""
    box: Box | None = None
    """Where a person chose the place."""


@dataclass(frozen=True)
class Ruler:
    """A straight line that a person drew on one frame."""

    frame_index: int
    line: tuple[Point, Point]

    def length_px(self, pixel_aspect: float) -> float:
        (x0, y0), (x1, y1) = self.line
        return round(math.hypot(x1 - x0, (y1 - y0) * pixel_aspect), 3)


@dataclass(frozen=True, repr=False)
class Record:
    status: Status
    reason: Cause | None = None
    """Set exactly when the run was skipped or failed."""
    key_index: int | None = None
    """From 0: the frame that stands for the run, which is that of its worst lesion."""
    lesions: tuple[Lesion, ...] = ()
    """Always worst first: possible occlusions, stenoses by DS, and then the unmeasured."""
    calibration: Calibration | None = None
    model: str | None = None
    """The bundle's name and a version that changes with its weights and thresholds."""
    detail: str | None = None
    """The reason in particular, such as what is wrong with a file. It names no patient."""
    left_out: tuple[Lesion, ...] = ()
    """Narrowings that measure under the settings' `min_ds_percent`, worst first."""
    settings: Settings | None = None
    extent: Extent | None = None
    arteries: tuple[Artery, ...] | None = None
    """Those that the run shows filled. None where that was not judged."""
    reviewers: tuple[str, ...] = ()
    """Whose edits it includes. The software's own analysis has none, and none of what follows."""
    rejected: tuple[Lesion, ...] = ()
    rulers: tuple[Ruler, ...] = ()

    def __post_init__(self) -> None:
        if (self.status == "analysed") != (self.reason is None):
            raise ValueError("An analysis has a reason exactly when it was skipped or failed.")
        if self.status == "analysed" and self.key_index is None:
            raise ValueError("An analysed run has a key frame.")
        if self.status != "analysed" and (self.lesions or self.left_out):
            raise ValueError("Only an analysed run has lesions.")
        for name in ("lesions", "left_out"):
            ranked = sorted(getattr(self, name), key=severity, reverse=True)
            if not all(lesion.id for lesion in ranked):
                named = zip(ranked, identified(ranked, f"{self.model} {name}"), strict=True)
                ranked = [replace(x, id=x.id or y.id) for x, y in named]
            object.__setattr__(self, name, tuple(ranked))
        if len({lesion.id for lesion in self.lesions}) < len(self.lesions):
            raise ValueError("Two lesions have the same id.")

    @property
    def frame_indices(self) -> tuple[int, ...]:
        """The frames that the lesions are shown on, the worst lesion's first."""
        return tuple(dict.fromkeys(lesion.frame_index for lesion in self.lesions))

    @property
    def hidden_stenoses(self) -> tuple[Lesion, ...]:
        """What a raised `min_ds_percent` left out, and the usual one would have reported."""
        return tuple(x for x in self.left_out if severity(x) >= USUAL_MIN_DS_PERCENT)

    @property
    def overruled(self) -> tuple[Lesion, ...]:
        """The software's findings that a person has rejected, or measured as no stenosis."""
        return *self.rejected, *(x for x in self.left_out if x.verdict == "changed")

    @property
    def is_persons_box(self) -> bool:
        """Then no detector chose the place, and its score of 1 is no certainty."""
        return bool(self.settings and self.settings.box)

    @property
    def pixel_aspect(self) -> float:
        return self.extent.pixel_aspect if self.extent else 1.0

    def to_mm(self, length_px: float) -> float | None:
        """None where the run is not calibrated."""
        return round(length_px * self.calibration.column_mm, 4) if self.calibration else None
