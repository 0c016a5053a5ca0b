"""Frames of runs with one lesion boxed in each, listed in a `boxes.tsv`."""

import csv
from collections import defaultdict

import numpy as np

from engine.findings.shapes import box_outline
from training.data.classes import LESION
from training.data.images import is_still
from training.data.reading import Label, Reading, lines_of
from training.data.sample import DataError

TABLE = "boxes.tsv"
CORNERS = ("x0", "y0", "x1", "y1")


def read_box_table(reading: Reading) -> None:
    table = reading.folder / TABLE
    if not table.is_file():
        return
    rows = csv.DictReader(lines_of(table), delimiter="\t", restval="")
    rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
    if absent := [name for name in ("file", "patient", *CORNERS) if name not in rows.fieldnames]:
        raise DataError(f"{table}: its first line, split at tabs, names no column {absent[0]!r}")
    rows_of = defaultdict(list)
    for row in rows:
        path = reading.folder / row["file"].strip().replace("\\", "/")
        rows_of[path, "" if is_still(path) else row.get("frame", "")].append(row)
    for (path, frame), boxes in rows_of.items():
        with reading.frame(path):
            reading.add(
                reading.split_of(path.parent),
                path,
                [_label(row) for row in boxes],
                seeks_lesions=True,
                patient=boxes[0]["patient"].strip().removesuffix(".0"),
                all_marked=False,
                frame_index=int(frame) - 1 if frame else None,
            )


def _label(row: dict[str, str]) -> Label:
    x0, y0, x1, y1 = (float(row[key]) for key in CORNERS)
    return Label(LESION, (np.array(box_outline((x0, y0, x1, y1))),), is_box=True)
