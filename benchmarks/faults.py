"""python -m benchmarks.faults [storm] [mutations] [large] [history]"""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from dicom_node.logs import silence_libraries
from harness.faults import history, large, mutations, storm


def main(
    parts: Annotated[list[str] | None, typer.Argument(help="Default: all four.")] = None,
    seed: int = 1,
    runs: int = 1000,
    kills: int = 100,
    mutants: int = 2000,
    small_disk: Annotated[
        Path | None,
        typer.Option(help="A small file system to fill up. Default: a file size limit instead."),
    ] = None,
    deliver: Annotated[str, typer.Option(help="For the storm: study or run.")] = "study",
    real_engine: Annotated[
        bool, typer.Option(help="For the mutations, and the storm, whose runs are then real-sized.")
    ] = False,
) -> None:
    silence_libraries()
    benchmarks = {
        "storm": lambda folder: storm.run(
            folder, seed, runs, kills, small_disk, real_engine, deliver
        ),
        "mutations": lambda folder: mutations.run(folder, seed, mutants, real_engine),
        "large": lambda folder: large.run(folder, 500),
        "history": lambda folder: history.run(folder, 100_000),
    }
    if unknown := set(parts or ()) - set(benchmarks):
        raise typer.BadParameter(f"there is no part called {unknown.pop()}")
    failures = []
    for name in parts or benchmarks:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            report = benchmarks[name](Path(folder))
        print(f"{name} ({time.monotonic() - started:.0f} s)")
        for figure, value in report.figures.items():
            print(f"  {figure:56} {value}", flush=True)
        failures += report.failures
    print("\n".join(f"FAILED {failure}" for failure in failures) or "All hold.")
    raise typer.Exit(bool(failures))


typer.run(main)
