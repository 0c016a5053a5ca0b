"""From what a person asks for to the edit that is stored."""

import uuid
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast, get_args

from pydantic import ValidationError

from dicom_node import records
from dicom_node.console.gauge import Place
from dicom_node.console.visit import Visitor
from dicom_node.console.wish import Wish
from engine.arteries import artery_of
from engine.errors import RequestError
from engine.findings import Analysis, Extent, Lesion, Point, review, scale
from engine.findings.reasons import REFUSALS
from engine.findings.record import Ruler
from engine.findings.review import Edit
from engine.findings.run import MM_PER_FRENCH
from engine.findings.shapes import as_outline
from engine.measure.reshaping import Part, reshape
from storage.errors import StorageError
from storage.schema import Row, now

FRENCH_SIZES = (4, 5, 6, 7, 8)
MAX_EDITS = 1000
"""Of one run. Every page of it reads them all."""


@dataclass(frozen=True)
class Review:
    """One job's analysis with its run's edits."""

    own: Analysis
    edits: list[Edit]

    @cached_property
    def result(self) -> Analysis:
        return review.apply(self.own, self.edits)

    @property
    def revision(self) -> int:
        return self.edits[-1].id if self.edits else 0


def read_review(visit: Visitor, job: Row) -> Review | None:
    """None unless the engine has read the whole run."""
    own = records.read(visit.store, job.id) if job.origin != "measure" and job.model else None
    return Review(own, records.edits_of(visit.store, job.id)) if own else None


def edit_for(visit: Visitor, job: Row, before: Review, wish: Wish) -> Edit:
    """Raises RequestError for a wish that cannot be met, and StorageError if the run is gone."""
    if wish.seen != before.revision:
        raise StorageError("Nothing was changed: someone has edited this run meanwhile.")
    if len(before.edits) >= MAX_EDITS:
        raise RequestError(f"This run has had {MAX_EDITS} edits, which is the limit.")
    extent = before.own.extent or extent_of(visit, job)
    require_inside(extent, wish.frame or 1, wish.points)
    result = replace(before.result, extent=extent)
    edit = Edit(wish.action, author(visit), now(), extent)
    if wish.action == "undo":
        if wish.edit not in [x.id for x in review.undoable(before.own, before.edits)]:
            raise RequestError(
                "Only the last edit of a lesion, a ruler or the scale can be undone."
            )
        return replace(edit, undoes=wish.edit)
    if wish.frame and wish.action != "calibrate":
        _require_scale(visit, job, result, wish.frame)
    if wish.action not in ("ruler", "calibrate"):
        return replace(edit, lesion=_lesion(visit, job, result, wish))
    index = cast(int, wish.frame) - 1
    if wish.point and wish.french:
        ruler = visit.gauge.catheter(visit.projector.file(job), (index, wish.point)).width
        calibration = scale.from_object(result, ruler, wish.french * MM_PER_FRENCH, "catheter")
        return replace(edit, ruler=ruler, calibration=calibration)
    start, end = as_outline(wish.points)
    edit = replace(edit, ruler=(ruler := Ruler(index, (start, end))))
    if wish.length_mm:
        return replace(edit, calibration=scale.from_object(result, ruler, wish.length_mm, "length"))
    return edit


def drafted(visit: Visitor, job: Row, before: Review, draft: str) -> Analysis:
    """The result that a drag, given as the JSON of a wish, would have. Nothing is stored."""
    try:
        wish = Wish.model_validate_json(draft)
    except ValidationError:
        wish = None
    if wish is None or wish.action not in get_args(Part):
        raise RequestError("A draft is a drag of a lesion's contour, ends or reference.")
    return review.apply(before.own, [*before.edits, edit_for(visit, job, before, wish)])


def author(visit: Visitor) -> str:
    return visit.person.name if visit.person else visit.actor


def extent_of(visit: Visitor, job: Row) -> Extent:
    cine = visit.projector.cine(job)
    return Extent(cine.rows, cine.columns, cine.frame_count, cine.pixel_aspect)


def require_inside(extent: Extent, frame: int, points: list[Point]) -> None:
    if not 1 <= frame <= extent.frame_count:
        raise RequestError(f"The run has frames 1 to {extent.frame_count}.")
    if not all(0 <= x <= extent.columns and 0 <= y <= extent.rows for x, y in points):
        raise RequestError(f"Every point must lie within {extent.columns} x {extent.rows}.")


def _require_scale(visit: Visitor, job: Row, result: Analysis, frame: int) -> None:
    stated = result.calibration
    is_headers = stated and not stated.object_mm and stated.method != "given"
    if stated and is_headers and not visit.projector.has_scale(job, frame - 1, stated):
        raise RequestError(
            f"The table or the detector has moved, so frame {frame} has another scale than the "
            "run's result. Choose a frame nearer to the key frame."
        )


def _lesion(visit: Visitor, job: Row, result: Analysis, wish: Wish) -> Lesion:
    if wish.action == "add":
        return replace(_measured(visit, job, wish), id=f"2.25.{uuid.uuid4().int}")
    known = (*result.lesions, *(x for x in result.left_out if x.review), *result.rejected)
    lesion = next((replace(x, review=None) for x in known if x.id == wish.lesion), None)
    if lesion is None:
        raise RequestError("The run has no lesion with that id.")
    if wish.action in ("accept", "reject"):
        return lesion
    if wish.lesion in [x.id for x in result.rejected]:
        raise RequestError("That lesion is rejected. Accept it before you change it.")
    if wish.action == "site":
        segments = (wish.segment,) if wish.segment else ()
        return replace(lesion, segments=segments, artery=next(map(artery_of, segments), None))
    if wish.action == "occlusion":
        return replace(lesion, measurement=None, reason="gap", ds_spread=None, ds_interval=None)
    if wish.action == "measure":
        found = _measured(visit, job, wish, lesion)
        if lesion.measurement and found.reason:
            raise RequestError(f"That cannot be measured: {REFUSALS[found.reason]}.")
        kept = ("id", "artery", "segments", "observations")
        return replace(found, **{name: getattr(lesion, name) for name in kept})
    if not lesion.measurement:
        raise RequestError("That lesion has no contour. Draw it again.")
    assert wish.line and result.extent
    return reshape(lesion, cast(Part, wish.action), wish.line, result.extent)


def _measured(visit: Visitor, job: Row, wish: Wish, lesion: Lesion | None = None) -> Lesion:
    """At the place that was drawn or, without one, where the lesion was followed to."""
    index, region = cast(int, wish.frame) - 1, None
    if lesion and not wish.points:
        if index not in lesion.points:
            raise RequestError(f"The lesion was not followed into frame {wish.frame}. Redraw it.")
        (x, y), (own_x, own_y) = lesion.points[index], lesion.point
        region = as_outline([(a + x - own_x, b + y - own_y) for a, b in lesion.region])
    found = visit.gauge.lesion(visit.projector.file(job), index, Place(wish.box, wish.line, region))
    if found.reason == "no vessel":
        raise RequestError(f"That cannot be measured: {REFUSALS[found.reason]}.")
    return found
