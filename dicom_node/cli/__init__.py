"""The `angionode` command. Each command imports what it needs when it runs, to start quickly."""

from typing import Annotated

import typer

from dicom_node.cli import administer, inspect, setup
from dicom_node.cli.analyze import analyze
from dicom_node.cli.backfill import backfill, fetch
from dicom_node.cli.console import console
from dicom_node.cli.demo import demo
from dicom_node.cli.export import export
from dicom_node.cli.people import people_app, tokens_app
from dicom_node.cli.serve import serve, worker

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    # A traceback's local variables could hold patient data.
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"angionode {version('angionode')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Finds, outlines and measures stenoses in coronary angiograms. For research use only."""


for _panel, _commands in {
    "Run": (demo, serve, analyze, worker),
    "Archive": (backfill, fetch, export),
    "Set up": (setup.check, setup.echo, setup.explain, setup.reload),
    "Look": (console, inspect.status, inspect.jobs, inspect.show, inspect.audit),
    "Administer": (
        *(administer.retry, administer.resend, administer.reanalyse, administer.dismiss),
        *(administer.erase, administer.backup),
    ),
}.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
for _group in (people_app, tokens_app):
    app.add_typer(_group, rich_help_panel="Administer")
