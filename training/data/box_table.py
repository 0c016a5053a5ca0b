"""Frames of runs with one lesion boxed in each, listed in a `boxes.tsv`."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.findings import Box
from engine.findings.shapes import box_outline
from training.data.classes import LESION
from training.data.images import is_still
from training.data.reading import Gathering, Label, text_of
from training.data.sample import DataError

TABLE = "boxes.tsv"
CORNERS = ("x0", "y0", "x1", "y1")


@dataclass(frozen=True)
class BoxRow:
    """Its numbers are read only when asked for, so that a bad row need not cost the others."""

    line: int
    path: Path
    patient: str
    run: str
    frame: str
    corners: tuple[str, ...]

    def frame_index(self) -> int:
        if not self.frame.isdecimal() or int(self.frame) < 1:
            raise ValueError(f"line {self.line}: the frame must be a whole number from 1")
        return int(self.frame) - 1

    def box(self) -> Box:
        try:
            x0, y0, x1, y1 = map(float, self.corners)
            if 0 < x1 - x0 < math.inf and 0 < y1 - y0 < math.inf:
                return x0, y0, x1, y1
        except ValueError:
            pass
        raise ValueError(f"line {self.line}: give numbers such as 20.5, with x0 < x1 and y0 < y1")


def box_rows(table: Path, also_needed: Sequence[str] = ()) -> list[BoxRow]:
    """Raises DataError unless it has the columns that every table has, and these."""
    reader = csv.DictReader(io.StringIO(text_of(table)), delimiter="\t", restval="")
    needed = ("file", "patient", *also_needed, *CORNERS)
    try:
        names = reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        filled = [
            (reader.line_num, row) for row in reader if any(row.get(x, "").strip() for x in needed)
        ]
    except csv.Error as error:
        raise DataError(f"{table}, line {reader.line_num}: {error}") from error
    if absent := [name for name in needed if name not in names]:
        raise DataError(f"{table}: its first line, split at tabs, names no column {absent[0]!r}")
    rows = []
    for line, row in filled:
        file, *corners = (row[name].strip() for name in ("file", *CORNERS))
        # A spreadsheet may write 12 as 12.0.
        patient, run, frame = (
            row.get(name, "").strip().removesuffix(".0") for name in ("patient", "run", "frame")
        )
        if not (file and patient):
            raise DataError(f"{table}, line {line}: every row needs its file and its patient")
        path = table.parent / file.replace("\\", "/")
        rows.append(BoxRow(line, path, patient, run, frame, tuple(corners)))
    return rows


def read_box_table(reading: Gathering) -> None:
    table = reading.folder / TABLE
    if not table.is_file():
        return
    rows_of = defaultdict(list)
    for row in box_rows(table):
        rows_of[row.path, "" if is_still(row.path) else row.frame].append(row)
    for (path, frame), rows in rows_of.items():
        with reading.frame(path):
            reading.add(
                reading.split_of(path.parent),
                path,
                [Label(LESION, (np.array(box_outline(row.box())),), is_box=True) for row in rows],
                seeks_lesions=True,
                patient=rows[0].patient,
                all_marked=False,
                frame_index=rows[0].frame_index() if frame else None,
            )
