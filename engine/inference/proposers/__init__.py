"""Lesion proposers. Each turns its network's outputs for one frame into suspect places."""

from collections.abc import Callable

import numpy as np

from engine.findings import Proposal
from engine.findings.shapes import as_box, as_outline
from engine.images import Letterbox
from engine.inference.bundle import Architecture, Thresholds
from engine.inference.outputs import Outputs
from engine.inference.proposers import dense, yolo

PROPOSERS: dict[Architecture, Callable[[Outputs, Thresholds], list[Proposal]]] = {
    "dense": dense.decode,
    "yolo": yolo.decode,
}
"""Each gives coordinates in its network's input."""


def propose(
    architecture: Architecture, outputs: Outputs, thresholds: Thresholds, view: Letterbox
) -> tuple[Proposal, ...]:
    """In the source's coordinates, surest first."""
    return in_source(PROPOSERS[architecture](outputs, thresholds), view)


def in_source(proposals: list[Proposal], view: Letterbox) -> tuple[Proposal, ...]:
    moved = (_to_source(x, view) for x in sorted(proposals, key=lambda x: -x.score))
    return tuple(x for x in moved if x.box[0] < x.box[2] and x.box[1] < x.box[3])


def _to_source(proposal: Proposal, view: Letterbox) -> Proposal:
    points = np.vstack([np.reshape(proposal.box, (2, 2)), proposal.region])
    points = np.clip(points, 0, view.size) / view.scale
    return Proposal(as_box(points[:2]), round(proposal.score, 3), as_outline(points[2:]))
