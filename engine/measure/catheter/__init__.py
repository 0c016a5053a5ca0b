"""Calibration by the catheter: finding it in a run, and measuring its outer width."""

from engine.measure.catheter.proposal import propose_catheter
from engine.measure.catheter.refusal import CATHETER_REFUSALS, CatheterRefusal, NoCatheter
from engine.measure.catheter.width import Catheter, measure_catheter

__all__ = [
    "CATHETER_REFUSALS",
    "Catheter",
    "CatheterRefusal",
    "NoCatheter",
    "measure_catheter",
    "propose_catheter",
]
