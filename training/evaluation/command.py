"""`angionode-train evaluate` and `angionode-train compare`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from training.data.command import ClassOption, refusing
from training.evaluation import NO_TEST_SPLIT, PAGE_FILE, RESULT_FILE

if TYPE_CHECKING:
    from training.evaluation.result import Result

_HEADLINES = ("pixel_f1", "polygon_f1", "map50", "mld_f1", "f1", "cl_dice")


class Split(StrEnum):
    val = "val"
    test = "test"
    all = "all"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def evaluate(
    data: Annotated[Path, typer.Argument(help="A folder of labelled frames.")],
    out: Annotated[Path, typer.Option(help="The folder for the JSON and the page.")],
    model: Annotated[Path | None, typer.Option(help="A bundle; else the shipped one.")] = None,
    split: Annotated[
        Split | None,
        typer.Option(
            help="'all' suits a set that the model never trained on.",
            show_default="test, or val where there is none",
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Score only this many frames of each kind of label.")
    ] = None,
    device: Annotated[Device, typer.Option(help="Where the networks run.")] = Device.auto,
    threads: Annotated[int | None, typer.Option(min=1, help="All the cores if absent.")] = None,
    classes: ClassOption = None,
) -> None:
    """Score a bundle on labelled frames, through the engine that `analyze` and `serve` use."""
    from rich.console import Console
    from rich.progress import track

    from engine.inference.bundle import BundleError, load_bundle
    from engine.options import EngineOptions
    from engine.pipeline import Engine
    from training.data import DataError, load
    from training.evaluation.result import Result
    from training.evaluation.scoring import first_of_each_kind, score

    with refusing(DataError, BundleError, OSError):
        engine = Engine(EngineOptions(model=model, device=device.value, threads=threads))
        dataset = load(data, classes or ())
        if not split and not dataset.test:
            typer.echo(NO_TEST_SPLIT, err=True)
        split = split or (Split.test if dataset.test else Split.val)
        everything = dataset.train + dataset.val + dataset.test
        chosen = {Split.val: dataset.val, Split.test: dataset.test}.get(split, everything)
        if not chosen:
            raise DataError(f"{data} has no {split} frames; try --split all")
        out.mkdir(parents=True, exist_ok=True)
    if faults := sum(note.is_fault for note in dataset.notes):
        typer.echo(f"Broken frames or labels left out: {faults}; `check` lists them.", err=True)

    samples = first_of_each_kind(chosen, limit)
    scores = score(engine, track(samples, "Scoring", console=Console(stderr=True), transient=True))
    result = Result(engine.model, engine.device, dataset.name, split.value)
    result.add(scores)
    (out / RESULT_FILE).write_bytes(result.to_json())
    _print_headlines(result)

    # Only now, so that torch's threads and memory take no part in the times.
    from training.evaluation.gradcam import GradCam
    from training.evaluation.page import render

    (out / PAGE_FILE).write_text(render(result, scores.cases, GradCam(load_bundle(model))), "utf-8")
    typer.echo(f"Wrote {out / RESULT_FILE} and {out / PAGE_FILE}")


def _print_headlines(result: "Result") -> None:
    typer.echo(f"{result.model} on {result.data} ({result.split}), with 95% intervals")
    for section, figures in result.figures.items():
        for name, estimate in figures.items():
            if name in _HEADLINES or section == "arteries":
                typer.echo(f"  {section:10} {name:15} {estimate}  n={estimate.frames}")
    for step, times in result.time_ms.items():
        typer.echo(f"  {step:10} {'median':15} {times['median']:.0f} ms on {result.device}")


def compare(
    first: Annotated[Path, typer.Argument(help="A result of `evaluate`, or a folder of several.")],
    second: Annotated[Path, typer.Argument(help="The same, for the other model.")],
) -> None:
    """Test, frame by frame, whether two evaluations differ (Wilcoxon signed-rank, two-sided)."""
    from training.data import DataError
    from training.evaluation.compare import compare_runs

    with refusing(DataError, OSError):
        comparisons = compare_runs(first, second)
    typer.echo(f"{'figure':32} {'frames':>6} {'first':>7} {'second':>7} {'p':>8}  second - first")
    for name, x in comparisons.items():
        typer.echo(
            f"{name:32} {x.gain.frames:6} {x.first:7.3f} {x.second:7.3f} {x.p:8.2g}  {x.gain}"
        )
