"""The diameter the vessel would have without its disease."""

import numpy as np

from engine.measure.curves import Values, quantile, ramp
from engine.measure.sections import PER_CALIBRE

USUAL_TAPER = 0.02
"""The share of its diameter that a vessel gains or loses over a length of one diameter."""


def reference_line(diameter: Values, weights: Values) -> tuple[Values, Values]:
    """A straight taper through the healthy sections, and how healthy each section is.

    Narrowed sections drop out sooner than widened ones, which are take-offs and ectasia.
    """
    along = (np.arange(len(diameter)) - (len(diameter) - 1) / 2) / PER_CALIBRE
    level = max(quantile(diameter, 0.65, weights), 1e-3)
    line = np.full(len(diameter), level)
    for slack in (3, 2, 1.5, 1.2, 1, 1, 1):
        excess = diameter / line - 1
        healthy = ramp(excess, -0.16 * slack, -0.04 * slack) * ramp(
            excess, 0.3 * slack, 0.12 * slack
        )
        used = healthy * weights + 1e-9
        middle, mean = used @ along / used.sum(), used @ diameter / used.sum()
        lever = used * (along - middle)
        # A short healthy stretch on one side says little about the taper.
        slope = (
            lever @ diameter / (lever @ (along - middle) + PER_CALIBRE * (0.05 / USUAL_TAPER) ** 2)
        )
        line = np.maximum(mean + slope * (along - middle), 0.3 * level)
    return line, healthy * weights
