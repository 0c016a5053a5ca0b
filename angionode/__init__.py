"""Finds, outlines and measures stenoses in coronary angiograms. For research use only."""

from dicom_node.api import Result, analyze
from engine.errors import UnreadableError
from engine.findings import Analysis, Lesion, Measurement
from engine.inference.bundle import BundleError

__all__ = [
    "Analysis",
    "BundleError",
    "Lesion",
    "Measurement",
    "Result",
    "UnreadableError",
    "analyze",
]
