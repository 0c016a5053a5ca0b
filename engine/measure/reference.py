"""The diameter the vessel would have without its disease."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dposv

from engine.measure.curves import Flags, Values, quantile, ramp
from engine.measure.sections import PER_CALIBRE

FLATNESS = 60.0
"""Holds the taper near zero where the healthy sections are few and close together."""
STEP_STIFFNESS = 4.0
"""The same for the step at a branch whose mouth is a calibre wide. By Murray's law a step goes with
the cube of the branch's width, and so its stiffness with the inverse of the sixth power."""
STEP_CALIBRES = 0.5
"""A step is spread this far to each side of its fork."""
HEALTHY_QUANTILE = 0.7
UPPER_ROUNDS = 3
BELOW_WEIGHT = 0.2
DISEASED_DISCOUNT = 0.9
"""A stretch that is taken for diseased counts this much less where it would lower the line, or a
long even lesion would be its own reference."""


def reference_line(
    diameter: Values,
    weights: Values,
    in_lesion: Flags,
    forks: Sequence[slice] | None = None,
    diseased: Values | float = 0.0,
) -> tuple[Values, Values]:
    """A taper through the healthy sections, and how healthy each section is.

    Narrowed sections drop out sooner than widened ones, which are take-offs and ectasia. `forks`
    are the sections at which branches leave, given only where the sections run downstream. The
    line then never widens, and may step down at each fork.
    """
    origin = np.flatnonzero(in_lesion).mean()
    along = (np.arange(len(diameter)) - origin) / PER_CALIBRE
    # Each side starts from its own level, or a branch would be held to its parent's diameter.
    before, after = (
        quantile(diameter, HEALTHY_QUANTILE, weights * side) for side in (along <= 0, along >= 0)
    )
    overall = quantile(diameter, HEALTHY_QUANTILE, weights)
    in_view = np.where(along < 0, weights @ (along < 0), weights @ (along >= 0))
    seen = ramp(in_view / PER_CALIBRE, 0.8, 2)
    line: Values = overall + seen * (np.where(along < 0, before, after) - overall) + 1e-3

    starts, stops = np.reshape([(x.start, x.stop) for x in forks or ()], (-1, 2)).T
    places = ((starts + stops - 1) / 2 - origin) / PER_CALIBRE
    steps = ramp(along - places[:, None], -STEP_CALIBRES, STEP_CALIBRES)
    terms = np.vstack([along, steps])
    stiffness = np.diag([FLATNESS, *STEP_STIFFNESS * (PER_CALIBRE / (stops - starts)) ** 6])
    if forks is not None:
        # The rounds below keep to the line that they start from. These have one answer.
        below = BELOW_WEIGHT * (1 - DISEASED_DISCOUNT * diseased)
        for _ in range(UPPER_ROUNDS):
            leaning = np.where(diameter > line, 1, below)
            line = _fitted(diameter, weights * leaning + 1e-9, terms, stiffness, only_falls=True)
    for slack in (2, 1.5, 1.5, 1.3):
        excess = (diameter / line - 1) / slack
        healthy = weights * ramp(excess, -0.16, -0.04) * ramp(excess, 0.3, 0.12)
        healthy *= 1 - DISEASED_DISCOUNT * diseased * ramp(excess, 0.0, -0.05)
        line = _fitted(diameter, healthy + 1e-9, terms, stiffness, only_falls=forks is not None)
    return line, healthy


def _fitted(
    diameter: Values, weights: Values, terms: Values, stiffness: Values, only_falls: bool
) -> Values:
    """Ridge regression. With `only_falls`, terms that would make the line rise are left out."""
    shares = weights / weights.sum()
    mean = shares @ diameter
    terms = terms - (terms @ shares)[:, None]
    lever = terms * weights
    normal, pull = lever @ terms.T + stiffness, lever @ diameter
    while len(terms):
        # LAPACK directly, because NumPy's checks take five times as long as the solving.
        gains = dposv(normal, pull)[1]
        falls = gains <= 0
        if not only_falls or falls.all():
            return np.maximum(mean + gains @ terms, 0.3 * mean + 1e-3)
        terms, normal, pull = terms[falls], normal[falls][:, falls], pull[falls]
    return np.full(len(diameter), mean)
