"""What a run's page needs besides its result, when the visitor can review it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from dicom_node.console.editing import FRENCH_SIZES, Review
from engine.arteries import NAMES, artery_of
from engine.findings import Lesion, Measurement, Point, review, wording
from engine.findings.review import Action, Edit
from engine.findings.study import ARTERIES
from engine.findings.study_wording import verdict
from engine.measure.reshaping import across, anchors_of
from storage.schema import Row

DEEDS: dict[Action, str] = {
    "accept": "Accepted",
    "reject": "Rejected",
    "site": "Changed the site to",
    "add": "Added",
    "measure": "Measured again",
    "occlusion": "Marked",
    "contour": "Pulled the wall of",
    "ends": "Moved an end of",
    "reference": "Moved an anchor of",
}
SITES = {
    artery: {key: name for key, name in NAMES.items() if artery_of(key) == artery}
    for artery in ARTERIES
}


@dataclass(frozen=True)
class Desk:
    stored: Review
    author: str
    signed_by: str | None
    next_lesion: Row | None
    """One in another run of the study that no one has judged."""
    sites: ClassVar = SITES
    french_sizes: ClassVar = FRENCH_SIZES

    @cached_property
    def originals(self) -> dict[str, Lesion]:
        own = self.stored.own
        return {x.id: x for x in own.lesions} | review.originals(own, self.stored.edits)

    @cached_property
    def undoable(self) -> list[int]:
        return [edit.id for edit in review.undoable(self.stored.own, self.stored.edits)]

    @cached_property
    def history(self) -> list[tuple[Edit, str]]:
        edits, result = review.standing(self.stored.own, self.stored.edits), self.stored.result

        def words(edit: Edit) -> str:
            if lesion := edit.lesion:
                return f"{DEEDS[edit.action]} {lesion.site or 'a lesion'}, {verdict(lesion)}"
            if edit.calibration:
                return f"Calibrated {wording.how_calibrated(edit.calibration)}"
            assert edit.ruler
            length = wording.ruler_text(result, edit.ruler)
            return f"Ruler of {length} in frame {edit.ruler.frame_index + 1}"

        return [(edit, words(edit)) for edit in reversed(edits)]

    def handles(self, measured: Measurement) -> Iterator[tuple[str, str, tuple[Point, Point]]]:
        """Each with what it moves, its name, and its line across the vessel."""
        is_downstream = measured.proximal_reference_px is not None
        sides = ("Proximal", "Distal") if is_downstream else ("First", "Second")
        for part, noun, pair in (
            ("ends", "end", measured.curve.lesion_span_px),
            ("reference", "anchor", anchors_of(measured)),
        ):
            for side, position in zip(sides, pair, strict=True):
                yield (
                    part,
                    f"{side} {noun}",
                    across(measured, position, self.stored.own.pixel_aspect),
                )
