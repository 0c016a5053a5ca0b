"""Commands that change what the node holds. Each is entered in the audit trail."""

from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli.common import ConfigOption, JobArgument, administration, fail
from dicom_node.cli.several import (
    JobsArgument,
    SearchOption,
    StateOption,
    YesOption,
    choose,
    for_each,
)
from dicom_node.terminal import counted


def retry(
    jobs: JobsArgument = None,
    state: StateOption = None,
    search: SearchOption = None,
    deliveries: Annotated[
        bool, typer.Option("--deliveries", help="Instead, every failed or waiting delivery.")
    ] = False,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Run held or failed jobs again, or try jobs' failed deliveries again."""
    if deliveries == bool(jobs or state or search):
        raise typer.BadParameter("give jobs' numbers, a filter or --deliveries")
    with administration(config) as operations:

        def act(job: int) -> str:
            operations.retry(job)
            return f"Job {job} is due."

        if deliveries:
            typer.echo(f"{counted(operations.retry_deliveries(), 'delivery')} now due.")
        else:
            question = None if yes else "Retry {}?"
            for_each(choose(operations.store, jobs, state, search, question), act)


def resend(
    job: JobArgument,
    to: Annotated[
        list[str] | None, typer.Option(help="A peer's name. Default: the job's own peers.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Send a job's results again, with the same UIDs.

    Any kind of object that the peer lacks is made first. If retention has
    removed the pixels for that, nothing is sent until you `fetch` the run.
    """
    with administration(config) as operations:
        typer.echo(f"{counted(operations.resend(job, to or ()), 'delivery')} now due.")


def reanalyse(
    jobs: JobsArgument = None,
    state: StateOption = None,
    search: SearchOption = None,
    send: Annotated[bool, typer.Option(help="Send the new results to each job's peers.")] = True,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Analyse jobs' runs again, making new results that name their predecessors."""
    question = None if yes else f"Re-analyse {{}}, {'and send' if send else 'sending no'} results?"
    with administration(config) as operations:
        chosen = choose(operations.store, jobs, state, search, question, once_per_run=True)
        for_each(chosen, lambda job: f"Queued as job {operations.reanalyse(job, send)}.")


def dismiss(
    jobs: JobsArgument = None,
    state: StateOption = None,
    search: SearchOption = None,
    peer: Annotated[
        str | None, typer.Option(help="Only this peer's. Without jobs, all that it has yet to get.")
    ] = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Give up held jobs, or else jobs' failed deliveries, or else those that wait."""
    with administration(config) as operations:
        if peer and not jobs and state is None and search is None:
            if not (count := operations.open_deliveries(peer)):
                raise fail(f"Nothing waits for {peer}.")
            if not yes:
                typer.confirm(f"Give up {counted(count, 'delivery')} to {peer}?", abort=True)
            typer.echo(f"Dismissed {counted(operations.dismiss_peer(peer), 'delivery')}.")
            return

        def act(job: int) -> str:
            operations.dismiss(job, peer)
            return f"Job {job} is dismissed."

        question = None if yes else "Give up {}?"
        for_each(choose(operations.store, jobs, state, search, question), act)


def erase(
    patient_id: Annotated[str | None, typer.Argument(help="The exact patient ID.")] = None,
    issuer: Annotated[
        str | None, typer.Option(help="The ID's issuer, where several have given it.")
    ] = None,
    job: Annotated[int | None, typer.Option(help="Instead, only this job's run.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: ConfigOption = None,
) -> None:
    """Erase a patient from the node and its backups: runs, results and records."""
    from storage.erasure import find_patient

    if bool(patient_id) == (job is not None):
        raise typer.BadParameter("give a patient ID or --job")
    with administration(config) as operations:
        patient = find_patient(operations.store, patient_id, issuer) if patient_id else None
        if not yes and (patient or job):
            objects = counted(patient.objects if patient else 1, "object")
            typer.confirm(f"Erase {objects} and all results for good?", abort=True)
        # Without a record of the patient there may still be a file that a crash left.
        erased = (
            operations.erase_patient(patient_id, issuer)
            if patient_id
            else operations.erase_run(job or 0)
        )
    if not erased.objects:
        raise fail("The node has no record of that patient ID.")
    objects = counted(erased.objects, "object")
    typer.echo(f"Erased {objects}. Copies at peers and in moved backups remain.")
    for folder in erased.backups_cleaned:
        typer.echo(f"Erased from the backup {folder}")
    if erased.backups_failed:
        raise fail(f"Cannot erase from {', '.join(map(str, erased.backups_failed))}.")


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder.")], config: ConfigOption = None
) -> None:
    """Copy the database and all that no peer has into a folder that a node can start from."""
    from storage.backup import back_up

    with administration(config) as operations:
        back_up(operations.store, folder.absolute())
        operations.note("backup", detail=str(folder.absolute()))
    typer.echo(f"Backed up to {folder}")
