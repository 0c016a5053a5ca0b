"""Simulated runs with a lesion in a hard place, through the whole engine."""

import math
from pathlib import Path

import numpy as np

from benchmarks.measurement.common import error_text, print_table
from benchmarks.measurement.simulated import FIRST_SEED
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.simulator import CASES, Case, simulate_run

OCCLUSIONS = ("gap", "stump")


def whole_runs(model: Path | None = None, runs: int = 20) -> None:
    """For each kind of lesion: how often it is reported, and the errors of its figures."""
    engine = Engine(EngineOptions(model=model))
    rows = []
    for case in CASES:
        found = [x for seed in range(runs) if (x := read(engine, case, FIRST_SEED + seed))]
        reported, ds, area, covered, others = np.array(found, float).T
        figures = ["", "", ""]
        if case not in OCCLUSIONS:
            figures = [error_text(ds, 1), error_text(area, 1), f"{np.nanmean(covered):.0%}"]
        rows.append(
            [case, f"{reported.sum():.0f} of {len(found)}", *figures, f"{others.sum():.0f}"]
        )
    print_table(["lesion", "reported", "DS", "area by density", "in the interval", "others"], rows)


def read(engine: Engine, case: Case, seed: int) -> tuple[float, ...] | None:
    """None if the tree has no room for the lesion. An occlusion counts only if flagged as one."""
    ds_percent = np.random.default_rng(seed).uniform(*((15, 45) if case == "oval" else (40, 80)))
    simulated = simulate_run(seed, frames=20, ds_percent=ds_percent, case=case)
    if not any(frame.lesions for frame in simulated.truth):
        return None
    lesions = engine.analyse(simulated.run).lesions
    for lesion in lesions:
        for true in simulated.truth[lesion.frame_index].lesions:
            if math.dist(lesion.point, true.mld_point) > true.length_px / 2 + true.reference_px:
                continue
            if not (measured := lesion.measurement):
                flagged = case in OCCLUSIONS and lesion.kind == "possible occlusion"
                return flagged, math.nan, math.nan, math.nan, len(lesions) - 1
            low, high = lesion.ds_interval or (math.nan, math.nan)
            area = measured.densitometric_area_stenosis_percent
            return (
                case not in OCCLUSIONS,
                measured.ds_percent - true.ds_percent,
                math.nan if area is None else area - true.area_stenosis_percent,
                low <= true.ds_percent <= high,
                len(lesions) - 1,
            )
    return False, math.nan, math.nan, math.nan, len(lesions)
