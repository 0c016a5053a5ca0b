"""Frames of runs with one lesion boxed in each, listed in a `boxes.tsv`."""

import csv
from collections import defaultdict

import numpy as np

from engine.findings.shapes import box_outline
from training.data.reading import LESION, Label, Reading, is_image

TABLE = "boxes.tsv"


def read_box_table(reading: Reading) -> None:
    table = reading.folder / TABLE
    if not table.is_file():
        return
    rows_of = defaultdict(list)
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            rows_of[reading.folder / (row.get("file") or "")].append(row)
    for path in filter(is_image, rows_of):
        with reading.frame(path):
            labels = [_label(row) for row in rows_of[path]]
            patient = rows_of[path][0]["patient"]
            reading.add(reading.split_of(path), path, labels, True, patient, all_marked=False)


def _label(row: dict[str, str]) -> Label:
    x0, y0, x1, y1 = (float(row[key]) for key in ("x0", "y0", "x1", "y1"))
    return Label(LESION, (np.array(box_outline((x0, y0, x1, y1))),), is_box=True)
