"""Whole runs with their boxes, as a `boxes.tsv` lists them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from dicom_node.reading.source import open_source
from engine.findings import Box
from engine.findings.run import LazyFrames, Run
from training.data import DataError
from training.data.box_table import TABLE, BoxRow, box_rows
from training.data.images import is_still


@dataclass(frozen=True)
class LabelledRun:
    patient: str
    name: str
    files: tuple[Path, ...]
    """One that holds all the frames, or one for each in their order."""
    boxes: dict[int, list[Box]]
    """By the frame's index in the run."""

    def open(self) -> Run:
        first = open_source(self.files[0]).run
        if len(self.files) == 1:
            return first
        frames = LazyFrames(len(self.files), lambda n: open_source(self.files[n]).run.frames[0])
        return replace(first, frames=frames)


def labelled_runs(folder: Path) -> list[LabelledRun]:
    """The runs under this folder, from the table in it or in its parent."""
    folder = folder.resolve()
    table = next((x / TABLE for x in (folder, folder.parent) if (x / TABLE).is_file()), None)
    if table is None:
        raise DataError(f"neither {folder} nor the folder above it has a {TABLE}")
    rows = defaultdict(list)
    for row in box_rows(table, also_needed=("run", "frame")):
        if row.path.is_relative_to(folder):
            rows[row.patient, row.run].append(row)
    if not rows:
        raise DataError(f"{table} lists no file under {folder}")
    try:
        return [_run(of_run) for of_run in rows.values()]
    except ValueError as error:
        raise DataError(f"{table}, {error}") from error


def _run(rows: list[BoxRow]) -> LabelledRun:
    files = tuple(dict.fromkeys(row.path for row in sorted(rows, key=BoxRow.frame_index)))
    files_of = defaultdict(set)
    for row in rows:
        files_of[row.frame_index()].add(row.path)
        if len(files_of[row.frame_index()]) > 1 or 1 < len(files) < len(files_of):
            raise ValueError(f"line {row.line}: give each run of a patient a name of its own")
    # A TIFF may hold a whole run, though other pictures cannot.
    in_file = len(files) == 1 and (not is_still(files[0]) or "tif" in files[0].suffix.lower())
    boxes = defaultdict(list)
    for row in rows:
        boxes[row.frame_index() if in_file else files.index(row.path)].append(row.box())
    return LabelledRun(rows[0].patient, rows[0].run, files, dict(boxes))
