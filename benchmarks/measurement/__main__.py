"""python -m benchmarks.measurement simulated|arcade|lumen"""

import typer

from benchmarks.measurement.real import arcade, lumen
from benchmarks.measurement.simulated import simulated

app = typer.Typer(add_completion=False)
for command in (simulated, arcade, lumen):
    app.command()(command)
app()
