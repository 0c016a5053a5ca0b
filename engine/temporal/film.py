"""The frames of one beat, with what the survey saw in each and how the arteries move."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.anatomy.naming import name_site, votes_at
from engine.anatomy.tree import DEPTHS, SeenTree, find_tree, shows_a_tree
from engine.arteries import Artery
from engine.findings import Outline, Proposal
from engine.findings.run import Frame
from engine.findings.shapes import as_outline, box_around, fill
from engine.images import MAP_PX, read_map, resize
from engine.inference.survey import Survey
from engine.measure.curves import Points
from engine.temporal.motion import Motion

_HALF = 0.5 + 0.5j


@dataclass(frozen=True)
class Film:
    """Points are in the plane, as in `engine.measure`. Places are on the maps."""

    key: int
    frames: Mapping[int, Frame]
    surveys: Mapping[int, Survey]
    """Of the key frame and some of the others."""
    motion: Motion
    pixel_aspect: float

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        rows, columns = self.frames[self.key].shape
        return columns, rows

    @property
    def cell_px(self) -> float:
        columns, rows = self.size
        return max(columns, rows * self.pixel_aspect) / MAP_PX

    @cached_property
    def tree(self) -> SeenTree | None:
        """In the key frame, from what all frames show."""
        if not any(map(shows_a_tree, self.surveys.values())):
            return None
        surveys, mean = self.surveys.items(), self.motion.mean_in_key
        depths = {
            index: resize(x.segments @ DEPTHS / (x.segments.sum(2) + 1e-6), MAP_PX, MAP_PX)
            for index, x in surveys
        }
        return find_tree(mean({index: x.vessel for index, x in surveys}), mean(depths))

    def places(self, points: Points) -> Points:
        return points / self.cell_px - _HALF

    def points(self, outline: Outline) -> Points:
        return np.array(outline) @ [1, 1j * self.pixel_aspect]

    def outline(self, points: Points) -> Outline:
        inside = np.column_stack([points.real, points.imag / self.pixel_aspect]).clip(0, self.size)
        return as_outline(inside)

    def inside(self, outline: Outline) -> Points:
        """The places within an outline and on it."""
        edge = self.places(self.points(outline))
        cells = as_outline(np.column_stack([edge.real, edge.imag]) + 0.5)
        rows, columns = np.nonzero(fill(cells, MAP_PX, MAP_PX))
        return np.concatenate([columns + 1j * rows, edge])

    def from_key(self, points: Points, index: int) -> Points:
        return (self.motion.from_key(self.places(points), index) + _HALF) * self.cell_px

    def to_key(self, points: Points, index: int) -> Points:
        return (self.motion.to_key(self.places(points), index) + _HALF) * self.cell_px

    def moved(self, proposal: Proposal, index: int) -> Proposal:
        """Where a suspect place of the key frame lies in another."""
        if index == self.key:
            return proposal
        region = self.outline(self.from_key(self.points(proposal.region), index))
        box = box_around(region)
        return Proposal(box, proposal.score, region)

    def covered_by(self, proposal: Proposal) -> dict[int, Points]:
        """The places that a suspect of the key frame takes up in each frame."""
        places = self.inside(proposal.region)
        return {index: self.motion.from_key(places, index) for index in self.frames}

    def surveyed(self, index: int, places: Points) -> tuple[Survey, Points]:
        """The survey nearest in time to a frame, and where that frame's places lie in it."""
        nearest = min(self.surveys, key=lambda n: abs(n - index))
        if nearest != index:
            places = self.motion.from_key(self.motion.to_key(places, index), nearest)
        return self.surveys[nearest], places

    def all_surveyed(self, places: Mapping[int, Points]) -> list[tuple[Survey, Points]]:
        """Of those frames that have a survey of their own, if any does."""
        own = [n for n in places if n in self.surveys]
        return [self.surveyed(n, places[n]) for n in own or places]

    def certainty(self, places: Mapping[int, Points]) -> float:
        """The survey's peak among some places in each frame, as a mean over those frames."""
        peaks = [read_map(x.lesion, at).max() for x, at in self.all_surveyed(places)]
        return round(float(np.mean(peaks)), 3)

    def site(self, places: Mapping[int, Points]) -> tuple[Artery | None, tuple[str, ...]]:
        """The survey's name for some places in each frame, by a vote of those frames."""
        return name_site(np.sum([votes_at(*seen) for seen in self.all_surveyed(places)], axis=0))
