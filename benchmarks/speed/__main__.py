"""python -m benchmarks.speed DATA [--only GROUP]...

The exit status is 1 if a target is not met. It needs the `dev` extra and DCMTK.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.speed import analysis, growth, service
from benchmarks.speed.common import Bench, Row, baseline_threads
from engine.cores import usable_cores

GROUPS = {
    "frame": analysis.one_frame,
    "run": analysis.whole_run,
    "trip": service.round_trip,
    "study": growth.study,
    "scaling": analysis.scaling,
    "database": growth.database,
    "memory": service.memory,
    "gpu": analysis.on_a_gpu,
}


def show(row: Row) -> None:
    target, verdict = f"{row.bound} {row.target:g}x", "met" if row.is_met else "SHORT"
    typer.echo(f"{row.what:36} {row.figures:>18} {row.ratio:7.2f}x  {target:14} {verdict}")
    if row.note:
        typer.echo(f"    {row.note}")


def main(
    data: Annotated[Path, typer.Argument(help="Holds kemerovo/val and cine.")],
    only: Annotated[list[str] | None, typer.Option(help=", ".join(GROUPS))] = None,
) -> None:
    """Print each speed target beside what is measured."""
    diseased, mostly_clear = (sorted(data.glob(f"{x}/*.dcm")) for x in ("kemerovo/val", "cine"))
    if not (diseased and mostly_clear):
        raise typer.BadParameter(f"{data} needs .dcm files in kemerovo/val and in cine")
    if not set(only or ()) <= GROUPS.keys():
        raise typer.BadParameter(f"choose --only from {', '.join(GROUPS)}")
    is_short = False
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as torch_process,
    ):
        threads = torch_process.submit(baseline_threads).result()
        bench = Bench(diseased, mostly_clear, Path(folder), torch_process)
        engine = bench.engine
        typer.echo(
            f"{engine.model} on {engine.device}, {usable_cores()} cores; "
            f"the baseline on the CPU, {threads} threads"
        )
        typer.echo(f"{'WHAT':36} {'OURS / YARDSTICK':>18} {'RATIO':>8}  TARGET")
        for name in dict.fromkeys(only or GROUPS):
            for row in GROUPS[name](bench):
                show(row)
                is_short |= not row.is_met
    raise typer.Exit(is_short)


if __name__ == "__main__":
    typer.run(main)
