"""Commands for connecting a PACS: check, echo, explain and reload."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.common import ConfigOption, administration, fail, has_run, plain_errors
from dicom_node.terminal import print_table

if TYPE_CHECKING:
    from dicom_node.config import Peer
    from dicom_node.service.operations import Operations


def check(config: ConfigOption = None) -> None:
    """Check the configuration, and show what it means with the environment applied."""
    from dicom_node.config import config_path, load_config
    from dicom_node.network import tls

    with plain_errors():
        path = config_path(config)
        settings = load_config(path)
        tls.server_context(settings)
        if settings.tls.certificate or settings.tls.trusted:
            tls.client_context(settings)
        url = settings.database_url
        if url and not url.get_secret_value().startswith("postgres"):
            raise fail("database_url: give a postgresql:// URL, or leave it out for SQLite")
        if settings.console.certificate:
            from dicom_node.console.server import tls_context

            tls_context(settings.console)
        # A node without workers of its own need not have the GPU.
        if settings.analysis.model or (
            settings.analysis.device == "cuda" and settings.workers.count
        ):
            from dicom_node.service.supervisor import try_model

            try_model(settings)
    listen = settings.listen
    typer.echo("The configuration is valid." if path.exists() else "No file: using the defaults.")
    typer.echo(f"Data in {settings.data_dir}")
    over = " over TLS" if listen.tls else ""
    typer.echo(f"Listens as {listen.ae_title} on {listen.host}:{listen.port}{over}")
    if settings.peers:
        print_table(
            ("peer", "address", "may call", "gets"),
            (
                (
                    peer.name,
                    peer.url or f"{peer.ae_title}@{peer.host}:{peer.port or '-'}",
                    "yes" if peer in settings.callers else "no",
                    _gets(peer) if peer.send_results else "nothing by default",
                )
                for peer in settings.peers
            ),
        )
    else:
        typer.echo("No peers: any program on this machine may send, and results stay in the node.")
    for rule in settings.rules:
        typer.echo(f"Rule {rule.name!r}: {rule.action}")


def echo(
    peers: Annotated[list[str] | None, typer.Argument(help="Peers' names. Default: all.")] = None,
    config: ConfigOption = None,
) -> None:
    """Ask peers whether they are there."""
    from dicom_node.config import config_path, load_config
    from dicom_node.service.operations import ask_peer, reachable_peer

    with plain_errors(), ExitStack() as stack:
        settings = load_config(config_path(config), routes=False)
        # A data folder made here might belong to another user than the one who will serve.
        operations = stack.enter_context(administration(config)) if has_run(settings) else None
        names = peers or [peer.name for peer in settings.peers if peer.is_reachable]
        if not names:
            raise fail("No peer has a port or a url.")
        all_answered = True
        for name in names:
            peer = reachable_peer(settings, name)
            reply = operations.echo(name) if operations else ask_peer(settings, peer)
            all_answered &= reply.problem is None
            typer.echo(f"{name}: {reply.problem or f'answered in {reply.milliseconds:.0f} ms'}")
    raise typer.Exit(0 if all_answered else 1)


def explain(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A DICOM file.")],
    calling_ae: Annotated[
        str | None, typer.Option(help="The sender. Default: the first peer that may call.")
    ] = None,
    called_ae: Annotated[str | None, typer.Option(help="Default: the node's AE title.")] = None,
    config: ConfigOption = None,
) -> None:
    """Say what the node would do with a file, and why."""
    from dicom_node.config import config_path, load_config
    from dicom_node.logs import silence_libraries
    from dicom_node.network.access import check_titles
    from dicom_node.service.intake import examine
    from engine.errors import UnreadableError

    silence_libraries()
    with plain_errors():
        settings = load_config(config_path(config))
        calling_ae = calling_ae or next((peer.ae_title for peer in settings.callers), None) or "ANY"
        called_ae = called_ae or settings.listen.ae_title
        typer.echo(f"From {calling_ae} to {called_ae}")
        if rejection := check_titles(settings, calling_ae, called_ae):
            typer.echo(f"Rejected: {rejection.reason}")
            return
        try:
            chosen, _ = examine(settings, file, calling_ae, called_ae)
        except UnreadableError as error:
            typer.echo(f"Refused with C000: {error}")
            return
        for step in chosen.steps:
            typer.echo(f"  {step}")
        if chosen.skip_reason:
            typer.echo(f"Recorded as skipped, and not kept: {chosen.skip_reason}")
            return
        if file.stat().st_size > settings.listen.max_object_mb * 1e6:
            typer.echo("Refused with A701: it is larger than listen.max_object_mb")
            return
    typer.echo("Analysed, unless the node has had it before.")
    for peer in filter(None, map(settings.peer, chosen.destinations)):
        typer.echo(f"  {peer.name} gets: {_gets(peer)}")
    if not chosen.destinations:
        typer.echo("  The results stay in the node.")


def _ask_about_removed_peers(operations: "Operations") -> None:
    for name in operations.status().peers.keys() - {peer.name for peer in operations.config.peers}:
        typer.echo(
            f"{name} is no longer a peer, and has yet to get {operations.open_deliveries(name)} "
            "objects. They are kept until it is back, or until `angionode dismiss --peer`."
        )
        if sys.stdin.isatty() and typer.confirm("Dismiss them now?"):
            operations.dismiss_peer(name)


def _gets(peer: "Peer") -> str:
    return f"{', '.join(peer.kinds)}, for each {peer.deliver}"


def reload(config: ConfigOption = None) -> None:
    """Have the running node read its configuration again. No transfer is dropped."""
    from dicom_node.config import config_path

    with administration(config) as operations:
        answers = operations.reload(config_path(config))
        if answers and not any(answers.values()):
            _ask_about_removed_peers(operations)
    if not answers:
        raise fail("No node is running.")
    for name, problem in answers.items():
        typer.echo(f"{name}: {f'not reloaded: {problem}' if problem else 'reloaded'}")
    raise typer.Exit(1 if any(answers.values()) else 0)
