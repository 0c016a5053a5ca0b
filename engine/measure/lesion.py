"""One lesion's figures, from the diameters along its vessel."""

import numpy as np

from engine.findings import Box, DiameterCurve, Measurement, Method, Outline
from engine.findings.run import Frame
from engine.findings.shapes import DECIMALS, as_outline
from engine.measure.checks import reason_to_refuse
from engine.measure.curves import Points
from engine.measure.narrowing import Narrowing, find_narrowing
from engine.measure.profile import fit_profiles
from engine.measure.reference import reference_line
from engine.measure.refusal import Unmeasurable
from engine.measure.sections import Sections
from engine.measure.skeleton import by_skeleton
from engine.measure.vessel import SegmentLumen, Vessel, find_vessel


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
    narrowing = by_skeleton(vessel) if method == "skeleton" else _by_profile(vessel)
    return _measurement(method, vessel.sections, narrowing, pixel_aspect)


def _by_profile(vessel: Vessel) -> Narrowing:
    sections = vessel.sections
    relevant = sections.clear * vessel.nearness
    _, healthy = reference_line(sections.width_px, relevant, vessel.in_lesion)
    fit = fit_profiles(vessel.source, sections, healthy)
    narrowing = find_narrowing(fit, sections, relevant, vessel.in_lesion)
    if reason := reason_to_refuse(vessel, fit, narrowing):
        raise Unmeasurable(reason)
    return narrowing


def _measurement(
    method: Method, sections: Sections, narrowing: Narrowing, pixel_aspect: float
) -> Measurement:
    def in_source(points: Points) -> Outline:
        return as_outline(np.column_stack([points.real, points.imag / pixel_aspect]))

    def rounded(values: np.ndarray) -> tuple[float, ...]:
        return tuple(np.round(values.astype(float), DECIMALS).tolist())

    diameter, reference, throat = narrowing.diameter, narrowing.reference, narrowing.throat
    centre = sections.centre + narrowing.offset * sections.normal
    left, right = (centre + side * diameter / 2 * sections.normal for side in (-1, 1))
    position = np.arange(len(centre)) * sections.step_px
    start, end = rounded(position[narrowing.stretch(0.1)][[0, -1]])
    one_wall, other_wall = in_source(np.array([left[throat], right[throat]]))
    return Measurement(
        method=method,
        mld_px=round(float(diameter[throat]), 3),
        reference_px=round(float(reference[throat]), 3),
        length_px=round(end - start, DECIMALS),
        mld_line=(one_wall, other_wall),
        lumen=in_source(np.concatenate([left, right[::-1]])),
        curve=DiameterCurve(
            position_px=rounded(position),
            diameter_px=rounded(diameter),
            reference_px=rounded(reference),
            mld_position_px=rounded(position)[throat],
            lesion_span_px=(start, end),
        ),
    )
