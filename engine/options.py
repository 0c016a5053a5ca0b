"""The engine's settings. Importing this loads no network and no numerical library but NumPy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from engine.findings import Method
from engine.findings.record import USUAL_MIN_DS_PERCENT

Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class EngineOptions:
    model: Path | None = None
    """A bundle's folder; the shipped bundle when absent."""
    device: Device = "auto"
    threads: int | None = None
    """All the cores this process may use when absent."""
    method: Method = "profile"
    min_ds_percent: float = USUAL_MIN_DS_PERCENT
    """A narrowing measured as milder than this is not a lesion."""
