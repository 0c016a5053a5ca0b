"""One lesion's figures, from the diameters along its vessel."""

import numpy as np

from engine.findings import Box, DiameterCurve, Measurement, Method, Outline
from engine.measure import refusal
from engine.measure.curves import Points, Values, ramp, run_around, smooth
from engine.measure.profile import fit_profiles
from engine.measure.reference import reference_line
from engine.measure.sections import PER_CALIBRE, Sections
from engine.measure.skeleton import narrowest_and_widest, skeleton_diameters
from engine.measure.vessel import HEALTHY_CALIBRES, SegmentLumen, Vessel, find_vessel
from engine.run import Frame


def measure(
    frame: Frame,
    box: Box,
    segment_lumen: SegmentLumen,
    *,
    region: Outline | None = None,
    pixel_aspect: float = 1.0,
    method: Method = "profile",
) -> Measurement:
    """Measure the vessel through the middle of the box as one lesion, however mild.

    `region` outlines the diseased stretch, and then says which vessel is meant. Raises
    Unmeasurable with the reason where a number could not be trusted.
    """
    vessel = find_vessel(frame, box, region, segment_lumen, pixel_aspect)
    sections = vessel.sections
    if method == "skeleton":
        offset, diameter = sections.offset_px, skeleton_diameters(vessel.lumen, sections)
        throat, widest = narrowest_and_widest(diameter, vessel.in_box)
        reference = np.full(len(diameter), widest)
    else:
        offset, diameter, reference, throat = _by_profile(vessel)
    return _measurement(method, sections, offset, diameter, reference, throat, pixel_aspect)


def _by_profile(vessel: Vessel) -> tuple[Values, Values, Values, int]:
    sections = vessel.sections
    relevant = sections.clear * ramp(vessel.beyond, HEALTHY_CALIBRES, HEALTHY_CALIBRES - 1.5)
    _, healthy = reference_line(sections.width_px, relevant)
    fit = fit_profiles(vessel.source, sections, healthy)
    weights = (sections.clear + 0.05) / np.maximum(fit.misfit, 1) ** 2
    diameter = np.maximum(smooth(fit.diameter_px, 0.3 * PER_CALIBRE, weights, degree=2), 0)
    reference, healthy = reference_line(diameter, relevant)
    throat = int(np.argmin(np.where(vessel.in_box, diameter, np.inf)))
    if diameter[throat] < 0.07 * reference[throat]:
        raise refusal.Unmeasurable(refusal.GAP)
    if fit.contrast_to_noise < 2:
        raise refusal.Unmeasurable(refusal.TOO_NOISY)
    reference = np.maximum(reference, diameter[throat])
    return smooth(fit.offset_px, 0.2 * PER_CALIBRE, weights), diameter, reference, throat


def _measurement(
    method: Method,
    sections: Sections,
    offset: Values,
    diameter: Values,
    reference: Values,
    throat: int,
    pixel_aspect: float,
) -> Measurement:
    def in_source(points: Points) -> Outline:
        return tuple(zip(points.real.tolist(), (points.imag / pixel_aspect).tolist(), strict=True))

    centre = sections.centre + offset * sections.normal
    left, right = (centre + side * diameter / 2 * sections.normal for side in (-1, 1))
    position = np.arange(len(centre)) * sections.step_px
    loss = 1 - diameter / reference
    narrowed = run_around(loss > 0.1 * loss[throat], throat)
    start, end = position[narrowed][[0, -1]].tolist()
    one_wall, other_wall = in_source(np.array([left[throat], right[throat]]))
    return Measurement(
        method=method,
        mld_px=float(diameter[throat]),
        reference_px=float(reference[throat]),
        length_px=end - start,
        mld_line=(one_wall, other_wall),
        lumen=in_source(np.concatenate([left, right[::-1]])),
        centreline=in_source(centre),
        curve=DiameterCurve(
            position_px=tuple(position.tolist()),
            diameter_px=tuple(diameter.tolist()),
            reference_px=tuple(reference.tolist()),
            mld_position_px=float(position[throat]),
            lesion_span_px=(start, end),
        ),
    )
