"""`angionode-train check`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

ClassOption = Annotated[
    list[str] | None,
    typer.Option(
        "--class", metavar="NAME=KIND", help="What a class is: lesion, vessel, ignore or a segment."
    ),
]


@contextmanager
def refusing(*errors: type[Exception]) -> Iterator[None]:
    """End the command with the cause, and no traceback, on errors that the user can put right."""
    try:
        yield
    except errors as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from error


def check(
    data: Annotated[Path, typer.Argument(help="A folder of labelled frames.")],
    everything: Annotated[
        bool, typer.Option("--all", help="List every note, not the first ten of each kind.")
    ] = False,
    classes: ClassOption = None,
) -> None:
    """Count a set's frames and labels; list broken labels and frames shared between splits.

    The exit status is 0 for a sound set, 1 if broken frames were left out,
    and 2 if the folder cannot be used.
    """
    from training.data import DataError, load, print_report

    with refusing(DataError):
        dataset = load(data, classes or ())
    print_report(dataset, None if everything else 10)
    if any(note.is_fault for note in dataset.notes):
        raise typer.Exit(1)
