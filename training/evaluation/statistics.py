"""Means over frames, with intervals from resampling the frames."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Row = dict[str, float]
"""Figures by name. One that is undefined is NaN or absent."""
Statistic = Callable[[NDArray[np.intp]], Row]
"""From the indices of some frames, which may repeat, to their figures."""

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    frames: int
    """How many frames the figure rests on."""

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "undefined"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def bootstrap(statistic: Statistic, count: int) -> dict[str, Estimate]:
    """Each figure with its 95% percentile interval; the same frames give the same interval."""
    if not count:
        return {}
    draws = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    resampled = [statistic(draw) for draw in draws]
    estimates = {}
    for name, value in statistic(np.arange(count)).items():
        defined = [row[name] for row in resampled if not math.isnan(row[name])]
        low, high = np.percentile(defined or [math.nan], [2.5, 97.5]).tolist()
        estimates[name] = Estimate(value, low, high, count)
    return estimates


def means(rows: Sequence[Row]) -> dict[str, Estimate]:
    """Each figure's mean over the frames in which it is defined."""
    estimates = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = np.array([row.get(name, math.nan) for row in rows])
        estimates[name] = mean(values[~np.isnan(values)])
    return estimates


def mean(values: NDArray[np.float64]) -> Estimate:
    found = bootstrap(lambda draw: {"mean": float(values[draw].mean())}, len(values))
    return found.get("mean", Estimate(math.nan, math.nan, math.nan, 0))


def pooled(counts: Sequence[Row], figures: Callable[[Row], Row]) -> dict[str, Estimate]:
    """Figures worked out from the counts of all the frames added together."""
    table = np.array([[row[name] for name in counts[0]] for row in counts], float)

    def statistic(draw: NDArray[np.intp]) -> Row:
        return figures(dict(zip(counts[0], table[draw].sum(axis=0).tolist(), strict=True)))

    return bootstrap(statistic, len(counts))


def share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def prefixed(prefix: str, row: Row) -> Row:
    return {f"{prefix}_{name}": value for name, value in row.items()}
