"""`export`: a cohort's lesions as CSV, or its reviewed runs as a training set."""

import os
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.cohort import PatientsOption, day_option, period, read_patient_ids
from dicom_node.cli.common import ConfigOption, administration, fail
from dicom_node.terminal import counted

if TYPE_CHECKING:
    from dicom_node.service.operations import Operations
    from storage.records.cohort import Cohort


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
    training_set: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Instead, write reviewed runs for angionode-train."),
    ] = None,
    with_text: Annotated[
        bool,
        typer.Option("--with-text", help="In that set, also runs that may show burned-in text."),
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Write one row for each lesion as CSV, without patient identifiers unless asked.

    Skipped and failed runs, and frames analysed by hand, are left out. The file
    is UTF-8, with a byte order mark if identified. Text that a spreadsheet would
    run as a formula gets an apostrophe in front.

    A training set has PNG frames with COCO labels, from the runs in which a
    person has judged every lesion. A signed study without a lesion gives its key
    frames as normal ones. A patient stays in the same split in later exports.
    Pictures, clips, screen captures and single frames need --with-text, unless
    their header says that they have no text; so does a run that says it has.
    """
    from dicom_node.export import lesions_csv
    from storage.records.cohort import Cohort

    if training_set and (out or min_ds is not None or all_runs or identified):
        raise typer.BadParameter("--training-set goes only with --since, --until and --patients")
    if with_text and not training_set:
        raise typer.BadParameter("--with-text needs --training-set")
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
        if training_set:
            _save_training_set(operations, cohort, training_set.resolve(), with_text)
            return
        operations.note("export", detail="identified" if identified else "without identifiers")
        lines = lesions_csv(operations.store, cohort, identified)
        if out is None:
            sys.stdout.reconfigure(encoding=encoding, newline="")  # type: ignore[union-attr]
            sys.stdout.writelines(lines)
        else:
            typer.echo(
                f"Wrote {counted(_save(lines, out, encoding) - 1, 'row')} to {out}", err=True
            )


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


def _save_training_set(
    operations: "Operations", cohort: "Cohort", folder: Path, with_text: bool
) -> None:
    """Only its owner may open the folder, which appears whole or not at all."""
    from dicom_node.logs import silence_libraries
    from dicom_node.training_set.writing import write_training_set
    from storage.spool import remove

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise fail(f"{folder} exists already. Name a new folder.")
    silence_libraries()
    operations.note("export", detail="training set" + ", with text" * with_text)
    partial = folder.with_name(f"{folder.name}.{os.getpid()}.partial")
    partial.mkdir(mode=0o700, parents=True)
    try:
        tally = write_training_set(operations.store, cohort, partial, with_text)
        for reason, count in tally.left_out.items():
            typer.echo(f"Left out {reason}: {count}", err=True)
        if not tally.patients:
            raise fail("There is no reviewed run to write. Review studies in the console first.")
        partial.replace(folder)
    finally:
        remove(partial)
    frames = ", ".join(f"{split} {count}" for split, count in tally.frames.items())
    typer.echo(
        f"Wrote {folder}. Patients: {tally.patients}. Frames: {frames}. "
        f"Labels: {tally.lesions} of lesions, {tally.rejected} rejected.\n"
        "Burned-in text is covered where it was found. Look at the pictures before you share them.",
        err=True,
    )
