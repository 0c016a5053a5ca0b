"""The options that choose studies, for `backfill` and `export`."""

import csv
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any

import typer


def day_option(explanation: str) -> Any:
    return typer.Option(
        formats=["%Y-%m-%d", "%Y%m%d"], metavar="YYYY-MM-DD", help=explanation, show_default=False
    )


PatientsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", exists=True, dir_okay=False, help="Only these patient IDs, one a line."
    ),
]


def period(since: datetime | None, until: datetime | None) -> tuple[date | None, date | None]:
    if since and until and since > until:
        raise typer.BadParameter("--since is after --until")
    return since.date() if since else None, until.date() if until else None


def read_patient_ids(path: Path | None) -> list[str] | None:
    """Takes a list that was typed, or saved from one column of a spreadsheet."""
    if path is None:
        return None
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [[cell.strip() for cell in row if cell.strip()] for row in csv.reader(file)]
    except (UnicodeDecodeError, csv.Error):
        raise typer.BadParameter(f"save {path} as UTF-8 text") from None
    for number, row in enumerate(rows, 1):
        if len(row) > 1 or (row and (not row[0].isprintable() or "\\" in row[0])):
            raise typer.BadParameter(f"line {number} of {path} is not one patient ID")
    if not any(rows):
        raise typer.BadParameter(f"{path} holds no patient IDs")
    return list(dict.fromkeys(row[0] for row in rows if row))
