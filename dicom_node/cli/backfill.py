"""`backfill`: past studies from a PACS, behind the live ones. `fetch`: one run again."""

from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dicom_node.cli.cohort import PatientsOption, day_option, period, read_patient_ids
from dicom_node.cli.common import ConfigOption, JobArgument, administration, fail
from dicom_node.terminal import counted

if TYPE_CHECKING:
    from dicom_node.config import Config, Peer

FETCH_TIMEOUT_S = 300


def backfill(
    peer: Annotated[str, typer.Argument(help="The name of the PACS among the peers.")],
    since: Annotated[datetime, day_option("The first study date.")],
    until: Annotated[datetime | None, day_option("The last one. Default: yesterday.")] = None,
    patients: PatientsOption = None,
    description: Annotated[
        str, typer.Option(help="Only studies so described; * and ? are wild.")
    ] = "",
    method: Annotated[
        Literal["move", "get"], typer.Option(help="Fetch by C-MOVE to the node, or by C-GET.")
    ] = "move",
    send: Annotated[bool, typer.Option("--send", help="Send the results to that PACS.")] = False,
    send_to: Annotated[
        list[str] | None, typer.Option(metavar="PEER", help="Send the results to this peer.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and fetch nothing.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after so many studies.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Also studies fetched before.")] = False,
    rate: Annotated[float, typer.Option(min=0.01, help="Studies a minute, at most.")] = 12,
    max_queued: Annotated[int, typer.Option(min=1, help="Wait while so many jobs do.")] = 20,
    reserve_gb: Annotated[float, typer.Option(min=0, help="Disk kept free for live runs.")] = 10,
    timeout_s: Annotated[
        float, typer.Option(min=0.1, help="The PACS's longest silence.")
    ] = FETCH_TIMEOUT_S,
    config: ConfigOption = None,
) -> None:
    """Find past studies on a PACS and queue them behind live cases. Run it again to resume.

    Studies come newest first, and of each only its XA series. The node's rules
    choose what is analysed, but send_results and send_to do not apply. To send
    the results later, run the same command with --send.

    For C-MOVE, the PACS must know the node's address and be allowed to call.
    If it does not name the node as Move Originator, a live run of a study that
    is being fetched counts as fetched, and its results are not sent. That is
    why today's studies are left out by default. C-GET has no such doubt.

    When free space falls to --reserve-gb, which is at least three times
    min_free_gb, the oldest finished runs that only a backfill asked for are
    removed. Their figures stay in the database.

    If a C-FIND result may be truncated, the date range is split and queried
    again. The exit status is 1 if a day cannot be listed whole or a study
    fails. The command ends after ten failures in a row, or three at the start.
    """
    from dicom_node.backfill import command
    from dicom_node.backfill.archive import Archive, SetUpError
    from dicom_node.backfill.fetching import Fetcher
    from dicom_node.backfill.finding import Search, Selection
    from dicom_node.backfill.pacing import Pace
    from dicom_node.logs import silence_libraries
    from dicom_node.network.outgoing import PeerError
    from dicom_node.service.membership import require_known_names

    silence_libraries()
    last = period(since, until)[1] or date.today() - timedelta(days=1)
    if since.date() > last:
        raise typer.BadParameter("--until is yesterday unless given, and --since is after that")
    selection = Selection(since.date(), last, read_patient_ids(patients), description)
    tally = command.Tally()
    with administration(config, creates=True) as operations:
        store, settings = operations.store, operations.config
        require_known_names(store, settings, operations.actor)
        archive = Archive(settings, _source(settings, peer, method), timeout_s)
        recipients = [*([peer] if send else []), *(send_to or [])]
        names = tuple(operations.peer(name).name for name in recipients)
        fetcher = Fetcher(store, archive, settings.destinations(names), method == "move")
        pace = Pace(store, settings, rate, max_queued, reserve_gb, fetcher.by_move)
        search = Search(archive.find, selection)
        to_whom = ", ".join(names) or "no peer"
        try:
            studies = command.list_studies(search)
            wanted = command.still_to_fetch(fetcher, studies, again)[:limit]
            typer.echo(
                f"{counted(len(studies), 'study')} from {selection.since} to {selection.until}"
                f"{'' if until else ' (yesterday)'}, {len(wanted)} to fetch. "
                f"Results go to {to_whom}."
            )
            if dry_run:
                command.print_plan(studies, wanted)
            elif wanted:
                detail = f"{counted(len(wanted), 'study')} from {peer}, for {to_whom}"
                operations.note("backfill", detail=detail)
                try:
                    command.fetch_all(fetcher, pace, wanted, tally)
                finally:
                    fetched = counted(tally.studies, "study"), counted(tally.objects, "object")
                    typer.echo(f"Fetched {', '.join(fetched)}.")
        except PeerError as error:
            raise fail(
                f"Cannot search {peer}: {error}. Does it let {settings.listen.ae_title} query?"
            ) from None
        except SetUpError as error:
            raise fail(error) from None
    problems = [
        f"{peer} may hold more studies of {day} than it lists. Raise its limit on C-FIND answers."
        for day in search.doubtful_days()
    ]
    if tally.failed:
        problems.append(f"{counted(tally.failed, 'study')} failed. The same command tries again.")
    if problems:
        raise fail("\n".join(problems))


def fetch(
    job: JobArgument,
    peer: Annotated[
        str | None, typer.Option(help="The PACS to ask. Default: the peer that sent the run.")
    ] = None,
    method: Annotated[
        Literal["move", "get"], typer.Option(help="Fetch by C-MOVE to the node, or by C-GET.")
    ] = "move",
    config: ConfigOption = None,
) -> None:
    """Fetch a job's run from a PACS again, after retention or a restore has removed it."""
    from dicom_node.backfill.refetch import refetch, sender_of
    from dicom_node.logs import silence_libraries
    from storage.records.history import get_job

    silence_libraries()
    with administration(config) as operations:
        run = get_job(operations.store, job)
        sender = sender_of(operations.config, run)
        source = _source(operations.config, peer or (sender.name if sender else run.source), method)
        typer.echo(refetch(operations, run, source, method == "move", FETCH_TIMEOUT_S))


def _source(config: "Config", name: str, method: str) -> "Peer":
    peer = config.peer(name)
    if peer is None or not peer.port:
        known = ", ".join(other.name for other in config.peers if other.port) or "none"
        raise fail(f"{name} is no DICOM peer with a port. Choose from: {known}.")
    if method == "move" and not config.callers:
        raise fail(
            f"For C-MOVE, {name} must be allowed to call: set may_call, or use --method get."
        )
    return peer
