"""What every table of lesions shares: a lesion's columns, and lines that are safe to open."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from engine.findings import Analysis, Lesion
from engine.findings.layout import lesion_dict

LESION_COLUMNS = (
    *("artery", "segment", "score", "ds_percent", "mld_mm", "reference_mm", "length_mm"),
    *("mld_px", "reference_px", "length_px", "x0", "y0", "x1", "y1"),
)
# A spreadsheet may split at semicolons or tabs instead, so a cell can also start after those.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@])')
_STEERS_A_TERMINAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def lesion_values(analysis: Analysis, lesion: Lesion) -> dict[str, Any]:
    """Those of result.json, with the box in four columns."""
    corners = zip(("x0", "y0", "x1", "y1"), lesion.box, strict=True)
    return lesion_dict(analysis, lesion) | dict(corners)


def csv_line(values: Iterable[object]) -> str:
    """None is an empty cell, and text that a spreadsheet would run gets an apostrophe first."""
    line = io.StringIO()
    csv.writer(line).writerow(
        _FORMULA.sub("'", value) if isinstance(value, str) else value for value in values
    )
    return _STEERS_A_TERMINAL.sub("\ufffd", line.getvalue())
