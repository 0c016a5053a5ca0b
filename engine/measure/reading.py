"""What one frame, or several pooled, shows along one vessel, before anything is concluded."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import cv2
import numpy as np

from engine.measure.curves import Flags, Points, Values, quantile, ramp, smooth
from engine.measure.profile import fit_profiles
from engine.measure.reference import reference_line
from engine.measure.sections import PER_CALIBRE
from engine.measure.vessel import Vessel

POOR_MISFIT = (1.8, 2.8)
POOR_STEEPNESS = (0.6, 1.2)
"""Over these ranges a section's fit gives way to the mask."""

End = Literal["open", "image edge", "ostium"]
"""An open end is where the vessel stops, or was followed no further."""


@dataclass(frozen=True)
class Reading:
    """Each array has one value a section. Lengths are in pixels, and points in the plane."""

    centre: Points
    normal: Points
    diameter: Values
    """Unsmoothed."""
    weight: Values
    error: Values
    mask_width: Values
    area: Values
    """The square of the diameter that a round lumen with this much contrast medium would have."""
    clear: Values
    crossed: Values
    in_lesion: Flags
    nearness: Values
    calibre_px: float
    blur_along: float
    contrast_to_noise: float
    ends: tuple[End, End]
    diseased: Values | float = 0.0
    """The survey's chance of a lesion."""
    runs_downstream: bool = False
    """Whether blood is known to flow from the first section to the last."""

    @property
    def step_px(self) -> float:
        return self.calibre_px / PER_CALIBRE

    def part(self, sections: slice) -> Self:
        """Some of the sections, or all of them backwards."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays: dict[str, Any] = {
            name: x[sections] for name, x in values.items() if isinstance(x, np.ndarray)
        }
        kept = range(len(self.centre))[sections]
        own = {0: self.ends[0], len(self.centre) - 1: self.ends[1]}
        return replace(self, **arrays, ends=(own.get(kept[0], "open"), own.get(kept[-1], "open")))


def read_vessel(vessel: Vessel) -> Reading:
    sections = vessel.sections
    relevant = sections.clear * vessel.nearness
    _, healthy = reference_line(sections.width_px, relevant, vessel.in_lesion)
    fit = fit_profiles(vessel.source, sections, healthy)
    # The edge of the diaphragm or of a bone is no sloping plane, and pinches a healthy vessel.
    spoilt = np.maximum(ramp(fit.misfit, *POOR_MISFIT), ramp(fit.steepness, *POOR_STEEPNESS))
    clear = sections.clear * (1 - cv2.dilate(spoilt[None], np.ones((1, 5), np.uint8))[0])
    weight = (0.6 + 0.4 * clear) / np.maximum(fit.misfit * clear, 1) ** 2
    offset = smooth(_bridged(fit.offset_px, sections.offset_px, clear), 0.2 * PER_CALIBRE, weight)
    first, last = (
        "open" if vessel.source.holds(end, 1.5 * sections.calibre_px) else "image edge"
        for end in sections.centre[[0, -1]]
    )
    return Reading(
        centre=sections.centre + offset * sections.normal,
        normal=sections.normal,
        diameter=_bridged(fit.diameter_px, sections.width_px, clear),
        weight=weight,
        error=fit.error_px,
        mask_width=sections.width_px,
        area=fit.diameter_px**2 * fit.density / quantile(fit.density, 0.5, healthy),
        clear=sections.clear,
        crossed=sections.crossed,
        in_lesion=vessel.in_lesion,
        nearness=vessel.nearness,
        calibre_px=sections.calibre_px,
        blur_along=fit.blur_along,
        contrast_to_noise=fit.contrast_to_noise,
        ends=(first, last),  # type: ignore[arg-type]
    )


def _bridged(fitted: Values, masked: Values, clear: Values) -> Values:
    """Where the fit is spoilt, the mask's value, corrected as it is nearby."""
    correction = smooth(fitted - masked, 0.7 * PER_CALIBRE, clear + 1e-3)
    return clear * fitted + (1 - clear) * (masked + correction)
