"""Wilcoxon's signed-rank test between two evaluations, frame by frame."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from training.data import DataError
from training.evaluation import FORMAT, RESULT_FILE
from training.evaluation.statistics import Estimate, mean

_Figures = dict[str, dict[str, list[float]]]
"""By figure and then by frame, the value in each run."""


@dataclass(frozen=True)
class Comparison:
    first: float
    second: float
    gain: Estimate
    """The second less the first."""
    p: float


def compare_runs(first: Path, second: Path) -> dict[str, Comparison]:
    """Each is a result, or a folder of results, such as several seeds, which are averaged."""
    ours, theirs = _read(first), _read(second)
    comparisons = {}
    for name in ours:
        frames = [frame for frame in ours[name] if frame in theirs.get(name, {})]
        if not frames:
            continue
        a, b = (np.array([np.mean(run[name][frame]) for frame in frames]) for run in (ours, theirs))
        # Rounded so that differences that are equal tie, as the test expects.
        gain = np.round(b - a, 12)
        p = float(stats.wilcoxon(gain).pvalue) if gain.any() else 1.0
        comparisons[name] = Comparison(float(a.mean()), float(b.mean()), mean(gain), p)
    if not comparisons:
        raise DataError(f"{first} and {second} were scored on different frames")
    return comparisons


def _read(place: Path) -> _Figures:
    files = [place] if place.is_file() else sorted(place.rglob(RESULT_FILE))
    if not files:
        raise DataError(f"{place} holds no {RESULT_FILE}")
    figures: _Figures = {}
    for file in files:
        try:
            result = json.loads(file.read_bytes())
            version, sections = result["format"], result["frames"]
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(f"{file} is not a result of `evaluate`") from error
        if version != FORMAT:
            raise DataError(f"{file} has format {version}, and this release reads {FORMAT}")
        for section, frames in sections.items():
            for frame, row in frames.items():
                for name, value in row.items():
                    if value is not None:
                        runs = figures.setdefault(f"{section} {name}", {})
                        runs.setdefault(frame, []).append(value)
    return figures
