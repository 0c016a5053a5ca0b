"""A row of the table, the baseline, and the runs that the rows share."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from benchmarks import baseline
from benchmarks.speed.timing import sixty_frames
from dicom_node.process import process
from engine.pipeline import Engine


@dataclass(frozen=True)
class Row:
    what: str
    figures: str
    ratio: float
    bound: Literal["at least", "at most", "under"]
    target: float
    note: str = ""

    @property
    def is_met(self) -> bool:
        if self.bound == "at least":
            return self.ratio >= self.target
        return self.ratio <= self.target if self.bound == "at most" else self.ratio < self.target


@dataclass
class Bench:
    diseased: list[Path]
    mostly_clear: list[Path]
    folder: Path
    torch_process: Executor
    """The baseline runs apart, so that torch's threads and memory touch no other figure."""

    def baseline_s(self) -> float:
        """Timed afresh for each group of rows, so that both meet the same machine."""
        return self.torch_process.submit(_time_baseline).result()

    @cached_property
    def engine(self) -> Engine:
        return Engine()

    @cached_property
    def diseased_run(self) -> Path:
        """A long run with most lesions: one without any would skip the measuring and the SEG."""
        return max(self.mostly_clear, key=lambda x: len(process(x, self.engine).analysis.lesions))

    @cached_property
    def frames(self) -> np.ndarray:
        return sixty_frames(self.diseased_run)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def against(seconds: float, yardstick_s: float) -> str:
    return f"{1000 * seconds:.0f} / {1000 * yardstick_s:.0f} ms"


def baseline_threads() -> int:
    import torch

    return torch.get_num_threads()


@cache
def _warm_baseline() -> Callable[[], object]:
    work = baseline.odyssei()
    work()
    return work


def _time_baseline() -> float:
    work = _warm_baseline()
    return statistics.median(timed(work) for _ in range(3))
