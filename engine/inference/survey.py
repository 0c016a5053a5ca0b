"""What the survey network sees in one frame, as maps of one size."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.findings import Proposal
from engine.findings.shapes import as_outline, fill
from engine.images import MAP_PX, Letterbox, Map, resize
from engine.inference.outputs import LESION, VESSEL, Array, Outputs, sigmoid


@dataclass(frozen=True)
class Survey:
    outputs: Outputs
    view: Letterbox
    """What the proposing network saw."""
    detected: tuple[Proposal, ...] | None = None
    """A separate detector's, where the bundle has one."""

    @cached_property
    def lesion(self) -> Map:
        if self.detected is None:
            return resize(sigmoid(self.outputs["masks"][LESION]), MAP_PX, MAP_PX)
        painted = np.zeros((MAP_PX, MAP_PX), np.float32)
        to_cells = self.view.scale * MAP_PX / self.view.batch.shape[-1]
        for proposal in self.detected[::-1]:
            painted[fill(as_outline(proposal.region * to_cells), MAP_PX, MAP_PX)] = proposal.score
        return painted

    @cached_property
    def vessel(self) -> Map:
        """The chance of a named coronary segment. Catheters and twigs are not such."""
        return resize(sigmoid(self.outputs["masks"][VESSEL]), MAP_PX, MAP_PX)

    @cached_property
    def vessel_cells(self) -> Map:
        """`vessel` on the grid of `segments`."""
        return resize(self.vessel, len(self.segments), len(self.segments))

    @cached_property
    def segments(self) -> Array:
        """Rows by columns by segments: the chance of each, on a coarser grid than the maps'."""
        logits = self.outputs["segments"]
        odds = np.exp(logits - logits.max(0))
        return np.ascontiguousarray((odds / odds.sum(0))[1:].transpose(1, 2, 0))
