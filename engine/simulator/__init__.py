"""A seeded X-ray simulator with exact truth: one vessel, a whole frame, or a beating run."""

from engine.inference.content import CONTENTS, Content
from engine.simulator.arteries import SHAPES, LesionShape, TrueLesion
from engine.simulator.cine import SimulatedRun, simulate_run
from engine.simulator.frames import SimulatedFrame, paint_devices, simulate_frame
from engine.simulator.hard_cases import CASES, Case
from engine.simulator.vessel import SimulatedVessel, VesselRanges, simulate_vessel

__all__ = [
    "CASES",
    "CONTENTS",
    "SHAPES",
    "Case",
    "Content",
    "LesionShape",
    "SimulatedFrame",
    "SimulatedRun",
    "SimulatedVessel",
    "TrueLesion",
    "VesselRanges",
    "paint_devices",
    "simulate_frame",
    "simulate_run",
    "simulate_vessel",
]
