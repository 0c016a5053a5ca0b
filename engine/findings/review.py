"""A review: people's edits of one run, and the analysis that they make of the software's.

An edit holds its lesion whole, as the person left it. So it means the same after a re-analysis,
and applying it needs no pixels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any, Literal

from engine.findings.analysis import Analysis
from engine.findings.lesion import Judgement, Lesion, Verdict
from engine.findings.record import USUAL_MIN_DS_PERCENT, Extent, Ruler
from engine.findings.run import Calibration
from engine.findings.scale import misfit

Action = Literal[
    "accept",
    "reject",
    "site",
    "add",
    "measure",
    "occlusion",
    "contour",
    "ends",
    "reference",
    "ruler",
    "calibrate",
    "undo",
]


@dataclass(frozen=True)
class Edit:
    action: Action
    author: str
    at: datetime
    extent: Extent | None
    """Of the run as the person saw it. The edit does not hold for pixels of another shape."""
    lesion: Lesion | None = None
    ruler: Ruler | None = None
    """A length that was measured, or the one that a calibration rests on."""
    calibration: Calibration | None = None
    undoes: int | None = None
    id: int = 0
    """Given when it is stored. A later edit has a higher one."""

    @property
    def subject(self) -> object:
        """Of the edits with one subject, the last one counts."""
        return self.lesion.id if self.lesion else "calibration" if self.calibration else self.id

    def to_json(self) -> str:
        return _edits().dump_json(self, exclude={"id"}).decode()

    @classmethod
    def from_json(cls, text: str, edit_id: int) -> "Edit":
        return replace(_edits().validate_json(text), id=edit_id)


@dataclass(frozen=True)
class Signature:
    name: str
    at: datetime
    runs_elsewhere: int = 0
    """Signed with the others, but not to reach this report's peer, as an upload is not."""


def apply(analysis: Analysis, edits: Sequence[Edit]) -> Analysis:
    """The run's result as its reviewers have left it."""
    edits = standing(analysis, edits)
    if not edits:
        return analysis
    found, histories = originals(analysis, edits), _by_lesion(edits)
    judged = [_judged(of_one, found.get(key)) for key, of_one in histories.items()]
    replaced = {x.id for x in (*found.values(), *judged)}
    groups: dict[str, list[Lesion]] = {
        name: [x for x in getattr(analysis, name) if x.id not in replaced]
        for name in ("lesions", "left_out", "rejected")
    }
    for lesion in judged:
        if group := _group_of(analysis, lesion, [x.action for x in histories[lesion.id]]):
            groups[group].append(lesion)
    if analysis.status != "analysed" and (groups["lesions"] or groups["left_out"]):
        key_index = judged[0].frame_index
        analysis = replace(
            analysis, status="analysed", reason=None, detail=None, key_index=key_index
        )
    if calibrations := [x.calibration for x in edits if x.calibration]:
        # The detail of an analysed run may say why it has no calibration.
        detail = None if analysis.status == "analysed" else analysis.detail
        analysis = replace(analysis, calibration=calibrations[-1], detail=detail)
    reviewed = replace(
        analysis,
        lesions=tuple(groups["lesions"]),
        left_out=tuple(groups["left_out"]),
        rejected=tuple(groups["rejected"]),
        rulers=tuple(x.ruler for x in edits if x.action == "ruler" and x.ruler),
        reviewers=tuple(dict.fromkeys(x.author for x in edits)),
        extent=analysis.extent or edits[-1].extent,
    )
    # A scale that was set before any artery was measured is first checked here.
    if misfit(reviewed) and not any(x.measurement for x in (*analysis.lesions, *analysis.left_out)):
        detail = f"Lengths are in pixels, since the pixel size {misfit(reviewed)}."
        reviewed = replace(reviewed, calibration=None, detail=detail)
    return replace(reviewed, key_index=next(iter(reviewed.frame_indices), reviewed.key_index))


def standing(analysis: Analysis, edits: Sequence[Edit]) -> list[Edit]:
    """Those that count: not undone, and made on pixels of this shape."""
    undone = {x.undoes for x in edits}
    return [
        x
        for x in edits
        if x.action != "undo"
        and x.id not in undone
        and len({analysis.extent, x.extent} - {None}) < 2
    ]


def undoable(analysis: Analysis, edits: Sequence[Edit]) -> list[Edit]:
    """Each subject's last edit, oldest first. An earlier one is part of those that follow it."""
    last = {x.subject: x for x in standing(analysis, edits)}
    return sorted(last.values(), key=lambda x: x.id)


def originals(analysis: Analysis, edits: Sequence[Edit]) -> dict[str, Lesion]:
    """By the id of each edited lesion, the software's own that it stands in place of.

    After a re-analysis that is the nearest one at the same place. An added lesion hides none.
    """
    histories = _by_lesion(standing(analysis, edits))
    free = {x.id: x for x in (*analysis.lesions, *analysis.left_out)}
    found = {key: free.pop(key) for key in histories if key in free}
    pairs = sorted(
        (min(_distance(edit.lesion, lesion) for edit in history if edit.lesion), key, lesion.id)
        for key, history in histories.items()
        if key not in found and history[0].action != "add"
        for lesion in free.values()
    )
    for distance, key, other in pairs:
        if distance < math.inf and key not in found and other in free:
            found[key] = free.pop(other)
    return found


def _by_lesion(edits: Sequence[Edit]) -> dict[str, list[Edit]]:
    histories: dict[str, list[Edit]] = {}
    for edit in edits:
        if edit.lesion:
            histories.setdefault(edit.lesion.id, []).append(edit)
    return histories


def _judged(history: Sequence[Edit], original: Lesion | None) -> Lesion:
    last = history[-1]
    assert last.lesion
    verdict: Verdict = "accepted"
    if last.action == "reject":
        verdict = "rejected"
    elif history[0].action == "add":
        verdict = "added"
    elif any(x.action not in ("accept", "reject") for x in history):
        verdict = "changed"
    own_ds = original.ds_percent if original else None
    return replace(last.lesion, review=Judgement(verdict, last.author, own_ds))


def _group_of(analysis: Analysis, lesion: Lesion, actions: Sequence[Action]) -> str | None:
    """A healthy vessel does not become a lesion by being measured, but only by being accepted."""
    if lesion.verdict == "rejected":
        # A person's own lesion is no mistake of the software's to report.
        return None if actions[0] == "add" else "rejected"
    is_accepted = ["accept", *(x for x in actions if x != "site")][-1] == "accept"
    least = min(
        analysis.settings.min_ds_percent if analysis.settings else 100, USUAL_MIN_DS_PERCENT
    )
    is_mild = lesion.ds_percent is not None and lesion.ds_percent < least
    return "left_out" if is_mild and not is_accepted else "lesions"


def _distance(judged: Lesion, other: Lesion) -> float:
    """Infinite unless a frame shows the other's narrowest place within the judged one's box."""
    here, there = judged.points, other.points
    frames = sorted(here.keys() & there.keys(), key=lambda n: abs(n - judged.frame_index))
    if not frames:
        return math.inf
    (x, y), (other_x, other_y) = here[frames[0]], there[frames[0]]
    dx, dy = other_x - x, other_y - y
    x0, y0, x1, y1 = judged.box
    is_inside = x0 <= judged.point[0] + dx <= x1 and y0 <= judged.point[1] + dy <= y1
    return math.hypot(dx, dy) if is_inside else math.inf


@cache
def _edits() -> Any:
    from pydantic import TypeAdapter  # Slow to import.

    return TypeAdapter(Edit)
