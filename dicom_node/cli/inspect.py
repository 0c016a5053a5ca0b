"""Commands that only look: status, jobs, show and audit."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.common import ConfigOption, JobArgument, JsonOption, administration, print_json
from dicom_node.terminal import print_table, printable
from storage.queue.states import JobFilter

if TYPE_CHECKING:
    from storage.records.history import Page
    from storage.schema import Row
    from storage.status import Status

LESION_COLUMNS = {
    "number": "lesion",
    "ds_percent": "DS %",
    "mld_px": "MLD px",
    "reference_px": "reference px",
    "mld_mm": "MLD mm",
    "reference_mm": "reference mm",
    "frame": "frame",
    "kind": "kind",
    "site": "site",
}
NOT_RUNNING = 3
"""As `systemctl status` exits."""

PageOption = Annotated[int, typer.Option(min=1, help="Page 1 holds the newest.")]


def status(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Show the node, its queue, its peers and its disk. Exits with 3 if no node is running."""
    from storage.status import failed_jobs

    with administration(config) as operations:
        found, failed = operations.status(), failed_jobs(operations.store)
    is_running = any(node.details["address"] for node in found.nodes)
    if as_json:
        print_json(found)
    else:
        _print_status(found, failed, is_running)
    raise typer.Exit(0 if is_running else NOT_RUNNING)


def _print_status(found: "Status", failed: int, is_running: bool) -> None:
    for node in found.nodes:
        details = node.details
        role = f"{details['ae_title']} on {details['address']}" if details["address"] else "Worker"
        state = details["problem"] or "ready"
        if details["workers"]:
            state += f"; {details['workers']} x {details['model']} on {details['device']}"
        typer.echo(f"{role} ({node.name}), last seen {printable(node.seen_at)}: {state}")
    if not is_running:
        typer.echo("No node is running.")
    queue = ", ".join(f"{count} {state}" for state, count in found.jobs.items())
    since = f"; oldest from {printable(found.oldest_queued_at)}" if found.oldest_queued_at else ""
    typer.echo(f"Queue: {queue}{since}")
    totals = found.totals | {"failed": failed}
    typer.echo("In all: " + ", ".join(f"{count} {name}" for name, count in totals.items()))
    free_gb, total_gb = found.disk_free_bytes / 1e9, found.disk_total_bytes / 1e9
    typer.echo(f"Disk: {free_gb:.1f} of {total_gb:.1f} GB free")
    if found.peers:
        print_table(
            ("peer", "pending", "uncommitted", "failed", "last reached", "problem"),
            (
                (name, peer.pending, peer.uncommitted, peer.failed, peer.reached_at, peer.problem)
                for name, peer in found.peers.items()
            ),
        )


def jobs(
    search: Annotated[
        str, typer.Argument(help="A patient's name or ID, an accession number, a UID or a sender.")
    ] = "",
    state: Annotated[JobFilter | None, typer.Option(help="Only jobs in this state.")] = None,
    page: PageOption = 1,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List jobs, newest first."""
    from storage.records import history

    with administration(config) as operations:
        found = history.search_jobs(operations.store, search, state, page)
    if as_json:
        print_json(found)
        return
    print_table(
        ("job", "created", "from", "patient ID", "run", "state", "lesions", "worst DS %", "note"),
        (
            (
                *(job.id, job.created_at, job.source, job.patient_id, job.label, job.state),
                *(job.lesion_count, job.worst_ds_percent, _note(job)),
            )
            for job in found.rows
        ),
    )
    _point_to_next(found)


def show(job: JobArgument, config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Show one job with its lesions, files and deliveries."""
    from dicom_node import records
    from storage.records import history

    with administration(config) as operations:
        detail = history.job_detail(operations.store, job)
        analysis = records.reviewed(operations.store, job)
        folder = detail.job.folder and operations.store.spool.path(detail.job.folder)
    if as_json:
        print_json(vars(detail) | {"result": analysis and json.loads(analysis.to_json())})
        return
    about = detail.job._asdict() | {"folder": folder, "result": analysis and analysis.summary}
    for key in (
        *("state", "reason", "result", "origin", "source", "patient_id", "accession_number"),
        *("study_uid", "sop_instance_uid", "label", "created_at", "finished_at", "model"),
        *("key_frame", "folder"),
    ):
        if about[key]:
            typer.echo(f"{key.replace('_', ' '):18}{printable(about[key])}")
    if detail.lesions:
        print_table(
            list(LESION_COLUMNS.values()),
            ([getattr(row, name) for name in LESION_COLUMNS] for row in detail.lesions),
        )
    if detail.deliveries:
        print_table(
            ("object", "peer", "state", "sent", "note"),
            ((row.kind, row.peer, row.state, row.sent_at, row.reason) for row in detail.deliveries),
        )


def audit(
    search: Annotated[str, typer.Argument(help="A job's number, an actor or an action.")] = "",
    page: PageOption = 1,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List who sent what, where results went and what administrators did."""
    from storage.records import history

    with administration(config) as operations:
        found = history.search_audit(operations.store, search, page)
    if as_json:
        print_json(found)
        return
    print_table(
        ("time", "who", "did", "job", "detail"),
        ((row.at, row.actor, row.action, row.job_id, row.detail) for row in found.rows),
    )
    _point_to_next(found)


def _note(job: "Row") -> str:
    notes = {
        "possible occlusion": job.occlusion_count,
        f"{job.left_out_count} left out by min_ds_percent": job.left_out_count,
        ": ".join(filter(None, (job.delivery, job.delivery_note))): job.delivery,
        job.reason: job.reason,
    }
    return "; ".join(note for note, holds in notes.items() if holds)


def _point_to_next(page: "Page") -> None:
    if page.has_next:
        typer.echo(f"Older ones: --page {page.number + 1}", err=True)
