"""Real runs through the whole engine: frames shown, skipped runs, and the lesions found.

python -m benchmarks.runs DATA [--model DIR]
"""

import csv
from pathlib import Path

import typer

from dicom_node.process import process
from engine.findings import Analysis
from engine.options import EngineOptions
from engine.pipeline import Engine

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
    return f"frame {analysis.key_index + 1}: {list(analysis.lesions) or 'no lesion'}"


if __name__ == "__main__":
    typer.run(main)
