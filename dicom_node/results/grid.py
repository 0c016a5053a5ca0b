"""The one size and scale that a SEG can have, and how each run's frames are brought to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dicom_node.results.canvas import Pixels
from dicom_node.results.instance import Subject
from engine.findings import Outline
from engine.findings.run import Calibration

MAX_ZOOM = 3.0
"""Between two runs. It spans every field of view of one detector."""


@dataclass(frozen=True)
class Grid:
    rows: int
    columns: int
    calibration: Calibration | None
    """Without it, every run keeps its own pixels."""

    def zoom(self, subject: Subject) -> tuple[float, float]:
        """In x and y."""
        own, common = subject.analysis.calibration, self.calibration
        if not (own and common):
            return 1, 1
        return own.column_mm / common.column_mm, own.row_mm / common.row_mm

    def outline(self, subject: Subject, outline: Outline) -> Outline:
        across, down = self.zoom(subject)
        return tuple((x * across, y * down) for x, y in outline)

    def frame(self, subject: Subject, grey: Pixels) -> Pixels:
        """From the top left corner, with black beyond the frame."""
        across, down = self.zoom(subject)
        zoomed = cv2.resize(grey, None, fx=across, fy=down, interpolation=cv2.INTER_CUBIC)
        rows, columns = zoomed.shape
        return np.pad(zoomed, ((0, self.rows - rows), (0, self.columns - columns)))


def common_grid(subjects: Sequence[Subject]) -> Grid:
    """At the first run's scale, if every run has one."""
    grid = Grid(0, 0, subjects[0].analysis.calibration)
    zooms = [zoom for subject in subjects for zoom in grid.zoom(subject)]
    calibrated = all(subject.analysis.calibration for subject in subjects)
    if not (calibrated and all(1 / MAX_ZOOM <= zoom <= MAX_ZOOM for zoom in zooms)):
        grid = Grid(0, 0, None)
    rows = max(math.ceil(x.header.Rows * grid.zoom(x)[1]) for x in subjects)
    columns = max(math.ceil(x.header.Columns * grid.zoom(x)[0]) for x in subjects)
    if (rows, columns) != (subjects[0].header.Rows, subjects[0].header.Columns):
        # A binary SEG, an eighth of the size, needs frames of whole bytes.
        columns += -columns % 8
    return Grid(rows, columns, grid.calibration)
