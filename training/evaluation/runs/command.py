"""`angionode-train evaluate-runs`."""

from pathlib import Path
from typing import Annotated

import typer

from engine.options import Device
from training.data.command import refusing

RESULT_FILE, PAGE_FILE = "runs.json", "runs.html"


def evaluate_runs(
    data: Annotated[Path, typer.Argument(help="Runs, with a boxes.tsv in the folder or above it.")],
    out: Annotated[Path, typer.Option(help="The folder for the JSON and the page.")],
    model: Annotated[Path | None, typer.Option(help="A bundle; else the shipped one.")] = None,
    device: Annotated[Device, typer.Option(help="Where the networks run.")] = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="All the cores if absent.")] = None,
) -> None:
    """Score a bundle on whole runs in which a lesion is boxed, as the node would read them."""
    from pydantic_core import to_json
    from rich.console import Console
    from rich.progress import track

    from dicom_node.logs import silence_libraries
    from engine.errors import UnreadableError
    from engine.inference.bundle import BundleError
    from engine.options import EngineOptions
    from engine.pipeline import Engine
    from training.data import DataError
    from training.evaluation.runs.labelled import labelled_runs
    from training.evaluation.runs.page import render
    from training.evaluation.runs.scoring import MEANINGS, score_run, summarise

    silence_libraries()
    with refusing(DataError, BundleError, OSError):
        runs = labelled_runs(data)
        engine = Engine(EngineOptions(model=model, device=device, threads=threads))
        out.mkdir(parents=True, exist_ok=True)
        scores = []
        for run in track(runs, "Scoring", console=Console(stderr=True), transient=True):
            try:
                scores.append(score_run(engine.analyse, run))
            except UnreadableError as error:
                raise DataError(f"{run.files[0]}: {error}") from error
    figures = summarise(scores)
    patients = len({run.patient for run in runs})
    title = f"{engine.model} on {len(runs)} runs of {patients} patients"
    rows = [
        {
            "patient": x.run.patient,
            "run": x.run.name,
            "summary": x.analysis.summary,
            "found": bool(x.found),
            "others": x.others,
            "ds_percent": x.found and x.found.ds_percent,
            "halves_ds_percent": [half and half.ds_percent for half in x.halves],
        }
        for x in scores
    ]
    result = {"model": engine.model, "figures": figures, "runs": rows}
    (out / RESULT_FILE).write_bytes(to_json(result, indent=1, inf_nan_mode="null"))
    (out / PAGE_FILE).write_text(render(title, figures, scores), "utf-8")
    typer.echo(f"{title}, with 95% intervals over patients")
    for name, estimate in figures.items():
        typer.echo(f"  {MEANINGS[name]:52} {estimate}")
    typer.echo(f"Wrote {out / RESULT_FILE} and {out / PAGE_FILE}")
