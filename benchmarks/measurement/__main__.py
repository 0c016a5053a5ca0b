"""python -m benchmarks.measurement simulated|whole-runs|arcade|lumen"""

import typer

from benchmarks.measurement.real import arcade, lumen
from benchmarks.measurement.simulated import simulated
from benchmarks.measurement.whole_runs import whole_runs

app = typer.Typer(add_completion=False)
for command in (simulated, whole_runs, arcade, lumen):
    app.command()(command)
app()
