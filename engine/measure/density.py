"""How much of a lumen's cross-section is left, by the depth of its shadow instead of its width."""

import numpy as np

from engine.measure.curves import ramp, smooth
from engine.measure.narrowing import Narrowing
from engine.measure.reading import Reading
from engine.measure.reference import reference_line
from engine.measure.sections import PER_CALIBRE

LEAST_CLEAR = 0.8
"""Any other vessel over the throat adds its own contrast medium."""


def area_stenosis_percent(reading: Reading, narrowing: Narrowing) -> float | None:
    """At the emptiest place within a diameter of the throat, whatever the lumen's shape there."""
    sections = np.arange(len(reading.area))
    away = np.abs(sections - narrowing.throat) / PER_CALIBRE
    weights = reading.weight * reading.clear
    area = np.maximum(smooth(reading.area, 0.3 * PER_CALIBRE, weights, degree=2), 0)
    # As a share of the reference diameter, so that taper and forks are already allowed for.
    share = np.sqrt(area) / narrowing.reference
    beside = reading.clear * reading.nearness * ramp(away, 1, 2)
    usual, healthy = reference_line(share, beside, away < 1)
    emptiest = int(np.argmin(np.where(away <= 1, share / usual, np.inf)))
    if reading.clear[emptiest] < LEAST_CLEAR or healthy.sum() < PER_CALIBRE:
        return None
    return round(100 * max(1 - float(share[emptiest] / usual[emptiest]) ** 2, 0), 1)
