"""From each section's fitted diameter to a smooth curve, its reference and its throat."""

from dataclasses import dataclass

import numpy as np

from engine.measure.curves import Flags, Values, ramp, run_around, smooth
from engine.measure.profile import Fit
from engine.measure.reference import reference_line
from engine.measure.sections import PER_CALIBRE

SHOULDER = 1.1
SMOOTHING = 0.33
SMOOTHING_RANGE = (1.5, 6.0)
"""In sections."""


@dataclass(frozen=True)
class Narrowing:
    """One value a section, in pixels."""

    offset: Values
    diameter: Values
    reference: Values
    throat: int
    """The section with the MLD."""

    @property
    def loss(self) -> Values:
        """The share of the reference diameter that is lost."""
        return 1 - self.diameter / self.reference

    def stretch(self, depth: float) -> slice:
        """The sections around the throat that lose more than this share of what it loses."""
        loss = self.loss
        return run_around(loss > depth * loss[self.throat], self.throat)


def find_narrowing(fit: Fit, clear: Values, relevant: Values, in_lesion: Flags) -> Narrowing:
    """`relevant` weighs the sections that may serve for the reference."""
    weights = (clear + 0.05) / np.maximum(fit.misfit, 1) ** 2
    offset = smooth(fit.offset_px, 0.2 * PER_CALIBRE, weights)
    diameter = smooth(fit.diameter_px, 0.25 * PER_CALIBRE, weights, degree=2)
    reference, _ = reference_line(diameter, relevant)
    # The distal end of a long box may be thinner than its lesion, by taper alone.
    rough = Narrowing(offset, diameter, reference, _least(diameter / reference, in_lesion))

    # The shoulders of a long lesion look almost healthy, and would drag the reference down.
    narrowed = rough.stretch(0.5)
    length = narrowed.stop - narrowed.start
    away = np.abs(np.arange(len(diameter)) - (narrowed.start + narrowed.stop - 1) / 2) / length
    shoulders = ramp(away, SHOULDER, SHOULDER - 0.4) * ramp(rough.loss[rough.throat], 0.1, 0.2)
    reference, _ = reference_line(diameter, relevant * (1 - 0.95 * shoulders))

    # Smoothing fills in a short lesion, and without it the least of many noisy diameters in a
    # long one is too small. This window balances the two errors of a local quadratic fit.
    depth = max(rough.loss[rough.throat], 0.02) * reference[rough.throat]
    sigma = SMOOTHING * length * (fit.error_px[rough.throat] / depth) ** (2 / 9)
    diameter = smooth(fit.diameter_px, float(np.clip(sigma, *SMOOTHING_RANGE)), weights, degree=2)
    # The image is blurred along the vessel too; this undoes that to first order.
    diameter = np.maximum(2 * diameter - smooth(diameter, fit.blur_along), 0)

    candidates = np.zeros(len(diameter), bool)
    candidates[rough.stretch(0.8)] = True
    throat = _least(diameter, candidates & in_lesion)
    scale = max(diameter[throat] / reference[throat], 1)
    return Narrowing(offset, diameter, reference * scale, throat)


def _least(values: Values, among: Flags) -> int:
    return int(np.argmin(np.where(among, values, np.inf)))
