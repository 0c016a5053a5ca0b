"""How well the runs of a study are joined: on simulated trees, and on real patients' views.

python -m benchmarks.studies [DATA] [--studies N] [--model DIR]
"""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from engine.arteries import artery_of
from engine.findings import Lesion
from engine.findings.sighting import Sighting, StudyRun
from engine.findings.study import Study
from engine.findings.view import View
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.simulator.study import SITES, SimulatedView, simulate_study
from training.evaluation.runs.labelled import labelled_runs
from training.evaluation.runs.scoring import score_run


def main(
    data: Annotated[Path | None, typer.Argument(help="Holds kemerovo/val.")] = None,
    studies: int = 20,
    model: Path | None = None,
) -> None:
    engine = Engine(EngineOptions(model=model))
    print(f"Bundle: {engine.model}")
    if studies:
        simulated(engine, studies)
    if data:
        real(engine, data / "kemerovo")


def simulated(engine: Engine, count: int) -> None:
    """Once with the engine's names, and once with the true ones, which leaves only the joining."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in range(count):
        rng = np.random.default_rng(seed)
        sites = rng.choice(SITES, rng.integers(1, 4), replace=False).tolist()
        views = simulate_study(seed, {site: rng.uniform(50, 85) for site in sites})
        analyses = [engine.analyse(view.simulated.run) for view in views]
        truth = {
            (str(number), lesion.id): true_site(view, lesion)
            for number, (view, analysis) in enumerate(zip(views, analyses, strict=True))
            for lesion in analysis.lesions
        }
        runs = [StudyRun(View(str(n), n), analysis) for n, analysis in enumerate(analyses)]
        for names, named in (("engine's", runs), ("true", [rename(run, truth) for run in runs])):
            tally(tallies[names], Study("", tuple(named)), truth, sites)
    for names, counts in tallies.items():
        print(f"\n{count} simulated studies of five views, with the {names} names")
        for name, value in sorted(counts.items()):
            print(f"  {name:48} {value}")


def true_site(view: SimulatedView, lesion: Lesion) -> str | None:
    """Of the nearest true lesion, if the narrowest place lies within it."""
    truths = view.simulated.truth[lesion.frame_index].lesions
    fullest = max(view.simulated.truth, key=lambda frame: len(frame.lesions)).lesions
    near = [(math.dist(x.mld_point, lesion.point), x) for x in truths]
    distance, found = min(near, key=lambda pair: pair[0], default=(math.inf, None))
    if found is None or distance > max(found.length_px / 2, found.reference_px):
        return None
    # A frame that is still filling lacks some lesions, so they are told apart by their severity.
    gaps = [abs(x.ds_percent - found.ds_percent) for x in fullest]
    return view.segments[truths.index(found) if len(truths) == len(fullest) else np.argmin(gaps)]


def rename(run: StudyRun, truth: dict[tuple[str, str], str | None]) -> StudyRun:
    lesions = tuple(
        replace(x, segments=(site,), artery=artery_of(site))
        if (site := truth[run.view.id, x.id])
        else x
        for x in run.analysis.lesions
    )
    return replace(run, analysis=replace(run.analysis, lesions=lesions))


def tally(
    counts: Counter[str], study: Study, truth: dict[tuple[str, str], str | None], sites: list[str]
) -> None:
    listed = [{truth[x.run.view.id, x.lesion.id] for x in y.sightings} for y in study.lesions]
    counts["listed lesions that join two different places"] += sum(len(x) > 1 for x in listed)
    counts["listed lesions that are none of the true ones"] += listed.count({None})
    for site in sites:
        entries = [x for x in listed if site in x]
        alone = entries == [{site}]
        outcome = "exactly once" if alone else "repeated or merged" if entries else "missed"
        counts.update(["true lesions", f"true lesions: {outcome}"])


def real(engine: Engine, folder: Path) -> None:
    """The patients are said to have one-vessel disease, but some have boxes on both coronaries."""
    named = defaultdict(list)
    found = 0
    for labelled in labelled_runs(folder / "val"):
        score = score_run(engine.analyse, labelled)
        if score.found:
            found += 1
            if artery := Sighting(StudyRun(View(""), score.analysis), score.found).artery:
                named[labelled.patient].append(artery)
    several = [arteries for arteries in named.values() if len(arteries) > 1]
    pairs = [pair for arteries in several for pair in combinations(arteries, 2)]
    left = [a == b for a, b in pairs if "RCA" not in (a, b)]
    agreeing = sum(a == b for a, b in pairs)
    print(f"\nkemerovo/val: the boxed lesion is found in {found} runs")
    print(f"  of these, with an artery: {sum(map(len, named.values()))}")
    print(f"  pairs of one patient's views that agree on it: {agreeing} of {len(pairs)}")
    print(f"  the same where both show the left coronary artery: {sum(left)} of {len(left)}")
    print(
        f"  patients whose views all do: {sum(len(set(x)) == 1 for x in several)} of {len(several)}"
    )


if __name__ == "__main__":
    typer.run(main)
