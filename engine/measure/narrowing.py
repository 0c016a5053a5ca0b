"""From each section's fitted diameter to a smooth curve, its reference and its throat."""

from dataclasses import dataclass

import cv2
import numpy as np

from engine.measure.curves import Flags, Values, ramp, run_around, smooth
from engine.measure.profile import Fit
from engine.measure.reference import reference_line
from engine.measure.sections import PER_CALIBRE, Sections

POOR_MISFIT = (1.8, 2.8)
POOR_STEEPNESS = (0.6, 1.2)
"""Over these ranges a section's fit gives way to the mask."""
SMOOTHING = 0.33
SMOOTHING_RANGE = (1.8, 6.0)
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


def find_narrowing(fit: Fit, sections: Sections, relevant: Values, in_lesion: Flags) -> Narrowing:
    """`relevant` weighs the sections that may serve for the reference."""
    # The edge of the diaphragm or of a bone is no sloping plane, and pinches a healthy vessel.
    spoilt = np.maximum(ramp(fit.misfit, *POOR_MISFIT), ramp(fit.steepness, *POOR_STEEPNESS))
    clear = sections.clear * (1 - cv2.dilate(spoilt[None], np.ones((1, 5), np.uint8))[0])
    weights = (0.6 + 0.4 * clear) / np.maximum(fit.misfit * clear, 1) ** 2
    offset = smooth(_bridged(fit.offset_px, sections.offset_px, clear), 0.2 * PER_CALIBRE, weights)
    fitted = _bridged(fit.diameter_px, sections.width_px, clear)
    diameter = smooth(fitted, 0.25 * PER_CALIBRE, weights, degree=2)
    reference, _ = reference_line(diameter, relevant, in_lesion)
    # The distal end of a long box may be thinner than its lesion, by taper alone.
    rough = Narrowing(offset, diameter, reference, _least(diameter / reference, in_lesion))

    # The shoulders of a long lesion look almost healthy, and would drag the reference down.
    narrowed = rough.stretch(0.5)
    length = narrowed.stop - narrowed.start
    away = np.abs(np.arange(len(diameter)) - (narrowed.start + narrowed.stop - 1) / 2)
    away /= min(length, 5 * PER_CALIBRE, len(diameter) / 3)
    shoulders = ramp(away, 1.1, 0.7) * ramp(rough.loss[rough.throat], 0.1, 0.2)
    reference, _ = reference_line(diameter, relevant * (1 - 0.95 * shoulders), in_lesion)

    # Smoothing fills in a short lesion, and without it the least of many noisy diameters in a
    # long one is too small. This window balances the two errors of a local quadratic fit.
    depth = max(rough.loss[rough.throat], 0.02) * reference[rough.throat]
    sigma = SMOOTHING * length * (fit.error_px[rough.throat] / depth) ** (2 / 9)
    # A dip that barely stands out of the noise is smoothed more, however short it is.
    least = SMOOTHING_RANGE[0] + 3 * float(ramp(depth / fit.error_px[rough.throat], 6, 2))
    diameter = smooth(fitted, min(max(sigma, least), SMOOTHING_RANGE[1]), weights, degree=2)
    # The image is blurred along the vessel too; this undoes that to first order.
    diameter = np.maximum(2 * diameter - smooth(diameter, fit.blur_along), 0)

    candidates = np.zeros(len(diameter), bool)
    candidates[rough.stretch(0.8)] = True
    throat = _least(diameter, candidates & in_lesion)
    if diameter[throat] > reference[throat]:
        # Nothing in the box is narrowed, and DS is not to be negative.
        reference = reference / reference[throat] * diameter[throat]
    return Narrowing(offset, diameter, reference, throat)


def _bridged(fitted: Values, masked: Values, clear: Values) -> Values:
    """Where the fit is spoilt, the mask's value, corrected as it is nearby."""
    correction = smooth(fitted - masked, 0.7 * PER_CALIBRE, clear + 1e-3)
    return clear * fitted + (1 - clear) * (masked + correction)


def _least(values: Values, among: Flags) -> int:
    return int(np.argmin(np.where(among, values, np.inf)))
