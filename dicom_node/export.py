"""Lesions as CSV, for the command line and the console alike."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from engine.findings.wording import RESEARCH_USE
from storage.records.cohort import Cohort, lesion_rows
from storage.store import Store

COLUMNS = (
    *("patient", "study", "study_year", "job", "view", "frames", "key_frame", "lesion_count"),
    *("lesion", "artery", "segment", "score", "ds_percent", "mld_mm", "reference_mm", "length_mm"),
    *("mld_px", "reference_px", "length_px", "x0", "y0", "x1", "y1", "origin", "model", "notice"),
    *("id", "frame", "kind", "site", "left_out_count"),
)
IDENTIFIERS = (
    *("patient_id", "patient_name", "accession_number", "study_date", "study_uid"),
    "sop_instance_uid",
)
# A spreadsheet may split at semicolons or tabs instead, so a cell can also start after those.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@])')
_STEERS_A_TERMINAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def lesions_csv(store: Store, cohort: Cohort, identified: bool = False) -> Iterator[str]:
    """The heading, then a line for each lesion."""
    columns = (*IDENTIFIERS, *COLUMNS) if identified else COLUMNS
    yield csv_line(columns)
    for row in lesion_rows(store, cohort):
        year = re.match(r"\d{4}(?=\.?\d\d\.?\d\d$)", row.study_date)
        # The label starts with the series and instance numbers, which help to find the patient.
        view = re.sub(r"\b[SI]-?\d+\b", "", row.label).strip()
        values = row._asdict() | {"study_year": year and year[0], "view": view, "id": row.uid}
        values["notice"] = RESEARCH_USE
        yield csv_line(values[name] for name in columns)


def csv_line(values: Iterable[object]) -> str:
    """None is an empty cell, and text that a spreadsheet would run gets an apostrophe first."""
    line = io.StringIO()
    csv.writer(line).writerow(
        _FORMULA.sub("'", value) if isinstance(value, str) else value for value in values
    )
    return _STEERS_A_TERMINAL.sub("\ufffd", line.getvalue())
