"""Whole runs with their boxes, as a `boxes.tsv` lists them."""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from dicom_node.reading.source import open_source
from engine.findings import Box
from engine.findings.run import LazyFrames, Run
from training.data import DataError
from training.data.box_table import TABLE

COLUMNS = ("file", "patient", "run", "frame", "x0", "y0", "x1", "y1")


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
        raise DataError(f"{folder} has no {TABLE}, with the columns {', '.join(COLUMNS)}")
    rows = defaultdict(list)
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file, delimiter="\t", restval="")
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        if missing := [name for name in COLUMNS if name not in reader.fieldnames]:
            raise DataError(f"{table} has no column {missing[0]!r}; separate columns with tabs")
        for row in reader:
            name, patient, run, frame, *corners = (row[column].strip() for column in COLUMNS)
            path = table.parent / name.replace("\\", "/")
            if name and path.is_relative_to(folder):
                where = f"{table}, line {reader.line_num}"
                rows[patient, run].append((*_mark(frame, corners, where), path))
    if not rows:
        raise DataError(f"{table} lists no file under {folder}")
    return [_run(patient, run, marks) for (patient, run), marks in rows.items()]


def _mark(frame: str, corners: list[str], where: str) -> tuple[int, Box]:
    try:
        x0, y0, x1, y1 = map(float, corners)
        if int(frame) >= 1 and x0 < x1 and y0 < y1:
            return int(frame), (x0, y0, x1, y1)
    except ValueError:
        pass
    raise DataError(f"{where}: give a frame from 1, and numbers with x0 < x1 and y0 < y1")


def _run(patient: str, name: str, marks: list[tuple[int, Box, Path]]) -> LabelledRun:
    files = tuple(dict.fromkeys(path for _, _, path in sorted(marks)))
    boxes = defaultdict(list)
    for frame, box, path in marks:
        boxes[frame - 1 if len(files) == 1 else files.index(path)].append(box)
    return LabelledRun(patient, name, files, dict(boxes))
