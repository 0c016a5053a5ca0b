"""`angionode-train train`."""

from functools import reduce
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.progress import Progress

from training.data.command import ClassOption, refusing

if TYPE_CHECKING:
    from training.checkpoint import Record
    from training.trainer import Report


def train(
    recipe: Annotated[
        Path, typer.Argument(help="A recipe's name, such as fine-tune, or its file.")
    ],
    data: Annotated[list[Path], typer.Option(help="A data set's folder. Repeat it for more.")],
    out: Annotated[Path, typer.Option(help="The run's folder. The same command resumes it.")],
    minutes: Annotated[
        float | None, typer.Option(min=0.001, help="A time budget, shared equally by the stages.")
    ] = None,
    stage: Annotated[list[str] | None, typer.Option(help="Train only this stage.")] = None,
    override: Annotated[
        list[str] | None,
        typer.Option("--set", help="A line of TOML, such as stages.lumen.schedule.steps=100."),
    ] = None,
    base: Annotated[
        Path | None, typer.Option(help="The bundle to build on; the shipped one by default.")
    ] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option()] = "auto",
    classes: ClassOption = None,
) -> None:
    """Train a recipe's networks into OUT/bundle, and score that beside the model before it.

    Resuming loses at most two minutes, and on the CPU ends exactly as an
    unbroken run would. Only the time budget may change. Stages that do not
    depend on each other may run at once in one folder.
    """
    import torch

    from engine.inference.bundle import BundleError
    from engine.inference.runtime import choose_device
    from training.data import DataError, load, print_report
    from training.evaluation.change import before_and_after
    from training.recipe import RecipeError, load_recipe
    from training.stages import Training

    console = Console(markup=False, highlight=False, soft_wrap=True)
    with refusing(BundleError, DataError, RecipeError):
        plan = load_recipe(recipe, override or [])
        if unknown := set(stage or []) - set(plan.stages):
            raise RecipeError(f"{recipe} has no stage {unknown.pop()!r}, only {list(plan.stages)}.")
        names = [name for name in plan.stages if not stage or name in stage]
        if minutes:
            plan = plan.within(minutes / len(names))
        on = torch.device(choose_device(device))
        dataset = reduce(add, (load(folder, classes or ()) for folder in data))
        print_report(dataset)
        training = Training(plan, out, base)
        for name in names:
            with Progress(console=console, transient=True) as bar:
                training.train(name, dataset, on, _reporter(name, bar))
        if all(training.finished(name) for name, x in plan.stages.items() if x.role):
            bundle = training.bundle(dataset)
            console.print(f"The bundle is in {bundle.folder}")
            before_and_after(base, bundle.folder, dataset, out, device, console)


def _reporter(name: str, bar: Progress) -> "Report":
    row, shown = bar.add_task(name, total=1), 0

    def report(record: "Record", progress: float) -> None:
        nonlocal shown
        bar.update(row, completed=progress)
        if len(record.scores) > shown:
            shown = len(record.scores)
            bar.console.print(
                f"{name}: {progress:4.0%}, step {record.step}, {record.seconds:.0f} s, "
                f"validation score {record.scores[-1]:.4f}"
            )

    return report
