"""The diameter the vessel would have without its disease."""

import numpy as np

from engine.measure.curves import Flags, Values, quantile, ramp
from engine.measure.sections import PER_CALIBRE

FLATNESS = 60.0
"""Holds the taper near zero where the healthy sections are few and close together."""
HEALTHY_QUANTILE = 0.7


def reference_line(diameter: Values, weights: Values, in_lesion: Flags) -> tuple[Values, Values]:
    """A straight taper through the healthy sections, and how healthy each section is.

    Narrowed sections drop out sooner than widened ones, which are take-offs and ectasia.
    """
    along = (np.arange(len(diameter)) - np.flatnonzero(in_lesion).mean()) / PER_CALIBRE
    # Each side starts from its own level, or a branch would be held to its parent's diameter.
    before, after = (
        quantile(diameter, HEALTHY_QUANTILE, weights * side) for side in (along <= 0, along >= 0)
    )
    overall = quantile(diameter, HEALTHY_QUANTILE, weights)
    in_view = np.where(along < 0, weights @ (along < 0), weights @ (along >= 0))
    seen = ramp(in_view / PER_CALIBRE, 0.8, 2)
    line = overall + seen * (np.where(along < 0, before, after) - overall) + 1e-3
    for slack in (2, 1.5, 1.5, 1.3):
        excess = (diameter / line - 1) / slack
        healthy = weights * ramp(excess, -0.16, -0.04) * ramp(excess, 0.3, 0.12)
        used = healthy + 1e-9
        middle, mean = used @ along / used.sum(), used @ diameter / used.sum()
        lever = used * (along - middle)
        slope = lever @ diameter / (lever @ (along - middle) + FLATNESS)
        line = np.maximum(mean + slope * (along - middle), 0.3 * mean + 1e-3)
    return line, healthy
