"""One lesion's figures, from the diameters along its vessel."""

from dataclasses import replace

import numpy as np

from engine.findings import Box, DiameterCurve, Measurement, Method, Outline
from engine.findings.run import Frame
from engine.findings.shapes import DECIMALS, as_outline
from engine.measure.checks import reason_to_refuse
from engine.measure.curves import Points, Values
from engine.measure.density import area_stenosis_percent
from engine.measure.narrowing import Narrowing, find_narrowing
from engine.measure.reading import Reading, read_vessel
from engine.measure.refusal import Unmeasurable
from engine.measure.skeleton import by_skeleton
from engine.measure.vessel import SegmentLumen, find_vessel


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
    if method == "skeleton":
        sections = vessel.sections
        centre = sections.centre + sections.offset_px * sections.normal
        return _measurement(method, centre, sections.normal, by_skeleton(vessel), pixel_aspect)
    reading = read_vessel(vessel)
    return measure_reading(reading, find_narrowing(reading), pixel_aspect)


def measure_reading(
    reading: Reading, narrowing: Narrowing, pixel_aspect: float, shown: slice = slice(0, None)
) -> Measurement:
    """With the outline and curve of the `shown` sections. Raises Unmeasurable with the reason."""
    if reason := reason_to_refuse(reading, narrowing):
        raise Unmeasurable(reason)
    part = narrowing.part(shown)
    measured = _measurement(
        "profile", reading.centre[shown], reading.normal[shown], part, pixel_aspect
    )
    by_density = area_stenosis_percent(reading, narrowing)
    measured = replace(measured, densitometric_area_stenosis_percent=by_density)
    if not reading.runs_downstream:
        return measured
    proximal, distal = np.round(narrowing.reference[narrowing.span][[0, -1]], 3).tolist()
    return replace(measured, proximal_reference_px=proximal, distal_reference_px=distal)


def _measurement(
    method: Method, centre: Points, normal: Points, narrowing: Narrowing, pixel_aspect: float
) -> Measurement:
    def in_source(points: Points) -> Outline:
        return as_outline(np.column_stack([points.real, points.imag / pixel_aspect]))

    def rounded(values: Values) -> tuple[float, ...]:
        return tuple(np.round(values.astype(float), DECIMALS).tolist())

    diameter, reference, throat = narrowing.diameter, narrowing.reference, narrowing.throat
    left, right = (centre + side * diameter / 2 * normal for side in (-1, 1))
    # Along the vessel's course: the sideways steps of an eccentric lumen add no length.
    steps = np.abs((np.diff(centre) * normal[1:].conj()).imag)
    position = np.concatenate([[0], np.cumsum(steps)])
    start, end = rounded(position[narrowing.span][[0, -1]])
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
