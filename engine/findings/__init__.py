"""The record of an analysis, from which every object, page and table is drawn.

Coordinates are (x, y) in the source image, with (0, 0) at the top left corner of the first pixel.
Lengths in `_px` count pixel widths, so they stay true in any direction when pixels are not square.
"""

from engine.findings.analysis import Analysis
from engine.findings.lesion import Lesion, LesionKind, Observation, Proposal, severity
from engine.findings.measurement import DiameterCurve, Measurement, Method
from engine.findings.record import Extent, Settings, Status
from engine.findings.shapes import Box, Outline, Point

__all__ = [
    "Analysis",
    "Box",
    "DiameterCurve",
    "Extent",
    "Lesion",
    "LesionKind",
    "Measurement",
    "Method",
    "Observation",
    "Outline",
    "Point",
    "Proposal",
    "Settings",
    "Status",
    "severity",
]
