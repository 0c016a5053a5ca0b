"""Quantitative coronary angiography: from a box on a frame to the vessel's diameters."""

from engine.measure.lesion import measure
from engine.measure.refusal import Unmeasurable

__all__ = ["Unmeasurable", "measure"]
