"""`angionode-train check`."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    data: Annotated[Path, typer.Argument(help="A folder of labelled frames.")],
    everything: Annotated[
        bool, typer.Option("--all", help="List every note, not the first ten of each kind.")
    ] = False,
) -> None:
    """Count a set's frames and labels; list broken labels and frames shared between splits."""
    from training.data import DataError, load, print_report

    try:
        dataset = load(data)
    except DataError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from error
    print_report(dataset, None if everything else 10)
    if any(note.is_fault for note in dataset.notes):
        raise typer.Exit(1)
