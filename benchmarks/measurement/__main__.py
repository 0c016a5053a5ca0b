"""python -m benchmarks.measurement simulated|whole-runs|arcade|lumen|catheter|catheter-cine"""

import typer

from benchmarks.measurement.catheters import catheter, catheter_cine
from benchmarks.measurement.real import arcade, lumen
from benchmarks.measurement.simulated import simulated
from benchmarks.measurement.whole_runs import whole_runs

app = typer.Typer(add_completion=False)
for command in (simulated, whole_runs, arcade, lumen, catheter, catheter_cine):
    app.command()(command)
app()
