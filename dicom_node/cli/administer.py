"""Commands that change what the node holds. Each is entered in the audit trail."""

from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli.common import ConfigOption, JobArgument, administration, fail


def retry(
    job: Annotated[int | None, typer.Argument(help="The job's number.")] = None,
    deliveries: Annotated[
        bool, typer.Option("--deliveries", help="Instead, every failed or waiting delivery.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Run a held or failed job again, or try a job's failed deliveries again."""
    if deliveries == (job is not None):
        raise typer.BadParameter("give a job's number or --deliveries")
    with administration(config) as operations:
        if job is None:
            typer.echo(f"{operations.retry_deliveries()} deliveries are due.")
        else:
            operations.retry(job)
            typer.echo(f"Job {job} is due.")


def resend(
    job: JobArgument,
    to: Annotated[
        list[str] | None, typer.Option(help="A peer's name. Default: the job's own peers.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Send a job's results again, with the same UIDs."""
    with administration(config) as operations:
        typer.echo(f"{operations.resend(job, to or ())} deliveries are due.")


def reanalyse(
    job: JobArgument,
    send: Annotated[bool, typer.Option(help="Send the new results to the job's peers.")] = True,
    config: ConfigOption = None,
) -> None:
    """Analyse a job's run again, making new results that name their predecessors."""
    with administration(config) as operations:
        typer.echo(f"Queued as job {operations.reanalyse(job, send)}.")


def dismiss(job: JobArgument, config: ConfigOption = None) -> None:
    """Give up a held job, or a job's undelivered results."""
    with administration(config) as operations:
        operations.dismiss(job)
    typer.echo(f"Job {job} is dismissed.")


def erase(
    patient_id: Annotated[str | None, typer.Argument(help="The exact patient ID.")] = None,
    job: Annotated[int | None, typer.Option(help="Instead, only this job's run.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: ConfigOption = None,
) -> None:
    """Erase a patient's runs, results and records from the node, delivered or not."""
    from storage.retention import count_of_patient

    if bool(patient_id) == (job is not None):
        raise typer.BadParameter("give a patient ID or --job")
    with administration(config) as operations:
        count = count_of_patient(operations.store, patient_id) if patient_id else 1
        if not count:
            raise fail("The node holds nothing with that patient ID.")
        if not yes:
            typer.confirm(f"Erase {count} objects and their results for good?", abort=True)
        erased = operations.erase_run(job) if job else operations.erase_patient(patient_id or "")
    typer.echo(f"Erased {erased} objects. Copies in backups and at peers remain.")


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder.")], config: ConfigOption = None
) -> None:
    """Copy the database and all that no peer has into a folder that a node can start from."""
    from storage.backup import back_up

    with administration(config) as operations:
        back_up(operations.store, folder.absolute())
        operations.note("backup", detail=str(folder.absolute()))
    typer.echo(f"Backed up to {folder}")
