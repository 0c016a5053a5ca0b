"""Real runs through the whole engine: key frames, skipped runs, and DS from frame to frame.

python -m benchmarks.runs DATA [--model DIR]
"""

import csv
import statistics
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import typer

from dicom_node.process import process
from dicom_node.reading.source import open_source
from engine.findings import Analysis, Box, Lesion, Measurement, Outline
from engine.findings.run import Frame
from engine.measure import measure
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.temporal.confirm import read_neighbours
from engine.temporal.key_frame import choose_key_frame

# The phantom shows coronary arteries that are not real, so either outcome is right for it.
RIGHT_OUTCOMES = {"rca_ecg": ("analysed",), "ge_phantom_calibrated": ("analysed", "skipped")}


def main(data: Path, model: Path | None = None) -> None:
    """DATA holds cine/, with its key_frames.tsv, and xa/."""
    engine = Engine(EngineOptions(model=model))
    print(f"Bundle: {engine.model}\n")
    report_runs(engine, data / "cine")
    report_samples(engine, data / "xa")


def report_runs(engine: Engine, folder: Path) -> None:
    with (folder / "key_frames.tsv").open() as table:
        filled = {
            row["file"]: {int(number) - 1 for number in row["well_filled_frames"].split(",")}
            for row in csv.DictReader(table, delimiter="\t")
        }
    analyses = {name: process(folder / name, engine).analysis for name in filled}
    hits = {name for name, analysis in analyses.items() if analysis.key_index in filled[name]}
    for name, analysis in analyses.items():
        print(f"{name:<14}{'well filled' if name in hits else 'MISSED':<13}{describe(analysis)}")

    lesions = [lesion for analysis in analyses.values() for lesion in analysis.lesions]
    not_analysed = sum(analysis.status != "analysed" for analysis in analyses.values())
    print(f"\nKey frames listed as well filled: {len(hits)} of {len(filled)}")
    print(f"Runs skipped or failed: {not_analysed}")
    print(
        f"Lesions: {len(lesions)} reported, {sum(bool(x.measurement) for x in lesions)} measured, "
        f"{sum(x.ds_spread is not None for x in lesions)} in more than one frame"
    )
    print(f"DS between neighbouring frames: {differences(lesions)}")

    # Confirmation removes the lesions that scatter most, which flatters that figure.
    unconfirmed = [x for name in filled for x in before_confirmation(engine, folder / name)]
    print(
        f"The same before confirmation ({len(unconfirmed)} lesions): {differences(unconfirmed)}\n"
    )


def before_confirmation(engine: Engine, path: Path) -> list[Lesion]:
    run = open_source(path).run
    key = choose_key_frame(run)

    def measure_in(frame: Frame, box: Box, region: Outline) -> Measurement:
        aspect = run.pixel_aspect
        return measure(frame, box, engine.segment_lumen, region=region, pixel_aspect=aspect)

    lesions = [replace(x, observations=()) for x in engine.analyse(run, key.index).lesions]
    least = engine.options.min_ds_percent
    return read_neighbours(lesions, run, key, run.frames[key.index], measure_in, least)


def report_samples(engine: Engine, folder: Path) -> None:
    paths, right = sorted(folder.glob("*.dcm")), 0
    for path in paths:
        analysis = process(path, engine).analysis
        is_right = analysis.status in RIGHT_OUTCOMES.get(path.stem, ("skipped",))
        right += is_right
        print(f"{path.name:<29}{'right' if is_right else 'WRONG':<7}{describe(analysis)}")
    print(f"\nSample files with the right outcome: {right} of {len(paths)}")


def describe(analysis: Analysis) -> str:
    if analysis.status != "analysed" or analysis.key_index is None:
        return f"{analysis.status}: {analysis.detail or analysis.reason}"
    readings = [
        "/".join(f"{y.ds_percent:.0f}" for y in x.observations) or "-" for x in analysis.lesions
    ]
    return f"frame {analysis.key_index + 1}, DS by frame: {', '.join(readings) or 'no lesion'}"


def differences(lesions: Iterable[Lesion]) -> str:
    """Between each two successive frames in which a lesion was measured."""
    points = [
        abs(a.ds_percent - b.ds_percent) for x in lesions for a, b in pairwise(x.observations)
    ]
    if len(points) < 2:
        return "too few pairs of frames"
    worst_tenth = statistics.quantiles(points, n=10, method="inclusive")[-1]
    return (
        f"median {statistics.median(points):.1f} points, 90th percentile {worst_tenth:.1f}, "
        f"over {len(points)} pairs"
    )


if __name__ == "__main__":
    typer.run(main)
