"""`export`: a cohort's lesions as CSV."""

import os
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli.cohort import PatientsOption, day_option, period, read_patient_ids
from dicom_node.cli.common import ConfigOption, administration


def export(
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", dir_okay=False, help="The file. Default: standard output."),
    ] = None,
    since: Annotated[datetime | None, day_option("The first study date.")] = None,
    until: Annotated[datetime | None, day_option("The last study date.")] = None,
    patients: PatientsOption = None,
    min_ds: Annotated[
        float | None,
        typer.Option(min=0, max=100, help="Only this DS (%) or more, and possible occlusions."),
    ] = None,
    all_runs: Annotated[
        bool, typer.Option("--all-runs", help="Also a row for each run without such a lesion.")
    ] = False,
    identified: Annotated[
        bool,
        typer.Option("--identified", help="Add patient ID and name, accession, date and UIDs."),
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Write one row for each lesion as CSV, without patient identifiers unless asked."""
    from dicom_node.export import lesions_csv
    from storage.records.cohort import Cohort

    patient_ids = read_patient_ids(patients)
    cohort = Cohort(
        *period(since, until),
        patient_ids=patient_ids and set(patient_ids),
        min_ds_percent=min_ds,
        with_clear_runs=all_runs,
    )
    # Without its byte order mark, Excel garbles names beyond ASCII.
    encoding = "utf-8-sig" if identified else "utf-8"
    with administration(config) as operations:
        operations.note("export", detail="identified" if identified else "without identifiers")
        lines = lesions_csv(operations.store, cohort, identified)
        if out is None:
            sys.stdout.reconfigure(encoding=encoding, newline="")  # type: ignore[union-attr]
            sys.stdout.writelines(lines)
        else:
            typer.echo(f"Wrote {_save(lines, out, encoding) - 1} rows to {out}", err=True)


def _save(lines: Iterable[str], out: Path, encoding: str) -> int:
    """Only its owner may read the file, which appears whole or not at all."""
    from storage.spool import create_private, remove

    if out.exists() and not out.is_file():
        raise typer.BadParameter("--out must be a regular file; leave it out for standard output")
    if not out.parent.is_dir():
        raise typer.BadParameter(f"--out: there is no folder {out.parent}")
    partial = create_private(out.with_name(f"{out.name}.{os.getpid()}.partial"))
    try:
        with partial.open("w", encoding=encoding, newline="") as file:
            count = sum(1 for line in lines if file.write(line))
        partial.replace(out)
    finally:
        remove(partial)
    return count
