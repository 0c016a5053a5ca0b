"""`angionode demo`."""

import logging
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli import serve
from dicom_node.cli.common import fail, plain_errors
from dicom_node.terminal import print_table, printable

if TYPE_CHECKING:
    from dicom_node.demo import Trip
    from engine.findings import Analysis
    from engine.simulator.arteries import TrueLesion


def demo(
    files: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, dir_okay=False, help="DICOM runs. Default: a simulated study."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="An empty folder. Default: a new temporary one."),
    ] = None,
    console: Annotated[
        bool | None,
        typer.Option(
            help="Afterwards, keep the web console open. Default: only at a terminal.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Start a node and a stand-in PACS on loopback, and make one full round trip."""
    from dicom_node import demo as steps
    from dicom_node.logs import configure_logs
    from dicom_node.network.stand_in import StandInPacs
    from dicom_node.service.node import Node
    from engine.findings.wording import RESEARCH_USE

    if console is None:
        console = sys.stdin.isatty() and sys.stdout.isatty()
    configure_logs("text", logging.ERROR)
    os.umask(0o077)
    with plain_errors():
        folder = out.absolute() if out else Path(tempfile.mkdtemp(prefix="angionode-demo-"))
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise fail(f"{folder} is not empty.")
        with (
            StandInPacs(folder / "pacs") as pacs,
            Node(steps.write_config(folder, pacs, console)) as node,
        ):
            truths = {path: [] for path in files} if files else steps.simulate(folder)
            node.wait_for_workers(steps.TIMEOUT_S)
            if not files:
                typer.echo(f"{steps.ABOUT}\n")
            started, went_well = time.monotonic(), True
            trips = steps.round_trips(node, pacs, list(truths))
            seconds = time.monotonic() - started
            for (path, truth), trip in zip(truths.items(), trips, strict=True):
                typer.secho(f"The PACS sent {printable(path)}", bold=True)
                went_well &= _report(trip, truth if any(truth) else [])
            series, reports = steps.reports(pacs, folder)
            typer.secho(f"After {seconds:.1f} s the PACS has {len(series)} more series", bold=True)
            for line in (*series, *(f"Report: {report}" for report in reports)):
                typer.echo(line)
            typer.echo(f"What the PACS received is in {folder / 'pacs'}\n{RESEARCH_USE}")
            if console:
                signals = serve.listen_for_signals()
                with serve.console_of(node) as address:
                    typer.echo(f"The console is at {address}")
                    typer.echo(f"For another link: angionode console --config {node.config_path}")
                    typer.echo("Ctrl-C ends the demo.")
                    serve.run_until_stopped(node, signals)
            else:
                typer.echo("To look around in the web console: angionode demo --console")
    raise typer.Exit(0 if went_well else 1)


def _report(trip: "Trip | str", truth: "list[TrueLesion | None]") -> bool:
    from dicom_node.demo import beside_truth

    if isinstance(trip, str):
        typer.echo(f"Not taken: {printable(trip)}\n")
        return False
    job, analysis = trip.job, trip.analysis
    if analysis and job.state == "analysed":
        where = f", in frame {job.key_frame} of {job.frames}" * bool(analysis.lesions)
        typer.echo(f"{analysis.summary}{where}")
    else:
        typer.echo(f"{job.state.capitalize()}: {printable(job.reason)}")
    went_well = job.state in ("analysed", "skipped") and not job.delivery_failed
    if truth:
        figures = beside_truth(analysis, truth) if analysis else []
        if figures:
            print_table(("", "measured", "true"), figures)
        else:
            typer.echo("The simulated stenosis was not measured.")
            went_well = False
    elif analysis and analysis.lesions:
        _print_lesions(analysis)
    typer.echo(f"Picture: {trip.picture}\n" if trip.picture else "")
    return went_well


def _print_lesions(analysis: "Analysis") -> None:
    from engine.findings.wording import length_text, no_number, why_not_measured

    rows = []
    for number, lesion in enumerate(analysis.lesions, 1):
        figures = [no_number(lesion), "", "", ""]
        if found := lesion.measurement:
            lengths = (found.mld_px, found.reference_px, found.length_px)
            figures = [f"{found.ds_percent:.0f} %", *(length_text(analysis, px) for px in lengths)]
        rows.append((number, lesion.frame, lesion.site, *figures, why_not_measured(lesion)))
    print_table(("lesion", "frame", "site", "DS", "MLD", "reference", "length", ""), rows)
