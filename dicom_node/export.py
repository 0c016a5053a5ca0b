"""Lesions as CSV, for the command line and the console alike."""

import re
from collections.abc import Iterator
from functools import lru_cache

from dicom_node.tables import LESION_COLUMNS, csv_line
from engine.findings import wording
from storage.records import worklist
from storage.records.cohort import Cohort, lesion_rows
from storage.store import Store

COLUMNS = (
    *("patient", "study", "study_year", "job", "view", "frames", "key_frame", "lesion_count"),
    *("lesion", *LESION_COLUMNS, "origin", "model", "notice"),
    *("id", "frame", "kind", "site", "left_out_count", "review", "result"),
)
IDENTIFIERS = (
    *("patient_id", "patient_name", "accession_number", "study_date", "study_uid"),
    "sop_instance_uid",
)


def lesions_csv(store: Store, cohort: Cohort, identified: bool = False) -> Iterator[str]:
    """The heading, then a line for each lesion."""
    columns = (*IDENTIFIERS, *COLUMNS) if identified else COLUMNS

    @lru_cache(maxsize=1024)
    def is_signed(study_key: int) -> bool:
        return any(x.signed_by for x in worklist.of_studies(store, [study_key]).values())

    yield csv_line(columns)
    for row in lesion_rows(store, cohort):
        year = re.match(r"\d{4}(?=\.?\d\d\.?\d\d$)", row.study_date)
        # The label starts with the series and instance numbers, which help to find the patient.
        view = re.sub(r"\b[SI]-?\d+\b", "", row.label).strip()
        values = row._asdict() | {"study_year": year and year[0], "view": view, "id": row.uid}
        signed = row.signature_id is not None and is_signed(row.study_key)
        values["result"] = "signed" if signed else "reviewed" if row.reviewed_by else "automatic"
        values["notice"] = wording.notice(signed)
        yield csv_line(values[name] for name in columns)
