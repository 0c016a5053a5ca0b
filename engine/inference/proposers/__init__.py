"""Lesion proposers. Each turns its network's outputs for one frame into unmeasured lesions."""

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from engine.findings import Lesion
from engine.images import Letterbox
from engine.inference.bundle import Architecture, Thresholds
from engine.inference.runtime import Outputs

Proposer = Callable[[Outputs, Thresholds], list[Lesion]]
"""Gives lesions in the coordinates of the network's input."""


def propose(
    architecture: Architecture, outputs: Outputs, thresholds: Thresholds, view: Letterbox
) -> tuple[Lesion, ...]:
    """The lesions in the source's coordinates, surest first."""
    proposer: Proposer = resolve_name(f"engine.inference.proposers.{architecture}:decode")
    lesions = (_to_source(lesion, view) for lesion in proposer(outputs, thresholds))
    inside = (x for x in lesions if x.box[0] < x.box[2] and x.box[1] < x.box[3])
    return tuple(sorted(inside, key=lambda lesion: -lesion.score))


def _to_source(lesion: Lesion, view: Letterbox) -> Lesion:
    points = np.vstack([np.reshape(lesion.box, (2, 2)), lesion.region])
    (x0, y0), (x1, y1), *region = (np.clip(points, 0, view.size) / view.scale).tolist()
    return replace(lesion, box=(x0, y0, x1, y1), region=tuple((x, y) for x, y in region))
