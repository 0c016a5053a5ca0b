"""python -m benchmarks.round_trip DATA/cine/*.dcm DATA/xa/rca_ecg.dcm"""

import tempfile
from pathlib import Path

import typer

from harness.round_trip import round_trip


def main(files: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        trips = round_trip(files, Path(folder))
    for path, (analysis, count, problems) in zip(files, trips, strict=True):
        found = f"{analysis.status}, {len(analysis.lesions)} lesions, {count} objects"
        print(
            f"{path.name:20} {found:36} {'; '.join(problems) or 'valid, and as the engine has it'}"
        )
    raise typer.Exit(any(problems for *_, problems in trips))


if __name__ == "__main__":
    typer.run(main)
