"""Lesions as CSV, for the command line and the console alike."""

import re
from collections.abc import Iterator
from itertools import islice

from dicom_node.tables import LESION_COLUMNS, csv_line
from engine.findings import wording
from storage.records import worklist
from storage.records.cohort import JOBS_A_PAGE, Cohort, lesion_rows
from storage.schema import Row
from storage.store import Store

COLUMNS = (
    *("patient", "study", "study_year", "job", "view", "frames", "key_frame", "lesion_count"),
    *("lesion", *LESION_COLUMNS, "origin", "model", "notice"),
    *("id", "frame", "kind", "site", "left_out_count", "review", "result"),
    "runs_not_analysed",
)
IDENTIFIERS = (
    *("patient_id", "patient_name", "accession_number", "study_date", "study_uid"),
    "sop_instance_uid",
)


def lesions_csv(store: Store, cohort: Cohort, identified: bool = False) -> Iterator[str]:
    """The heading, then a line for each lesion."""
    columns = (*IDENTIFIERS, *COLUMNS) if identified else COLUMNS
    yield csv_line(columns)
    for row, study in _with_studies(store, lesion_rows(store, cohort)):
        year = re.match(r"\d{4}(?=\.?\d\d\.?\d\d$)", row.study_date)
        # The label starts with the series and instance numbers, which help to find the patient.
        view = re.sub(r"\b[SI]-?\d+\b", "", row.label).strip()
        values = row._asdict() | {"study_year": year and year[0], "view": view, "id": row.uid}
        signed = bool(row.signature_id and study and study.signed_by)
        values["result"] = "signed" if signed else "reviewed" if row.reviewed_by else "automatic"
        if row.lesion_count is None:
            values["result"] = f"not analysed ({row.state})"
        values["runs_not_analysed"] = study and study.failed + study.unfinished
        values["notice"] = wording.notice(signed)
        yield csv_line(values[name] for name in columns)


def _with_studies(store: Store, rows: Iterator[Row]) -> Iterator[tuple[Row, Row | None]]:
    while page := list(islice(rows, JOBS_A_PAGE)):
        studies = worklist.of_studies(store, {row.study_key for row in page})
        yield from ((row, studies.get(row.study_key)) for row in page)
