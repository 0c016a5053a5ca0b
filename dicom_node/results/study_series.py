"""The one series that a study has for each kind of object."""

import re

from pydicom import Dataset

from dicom_node.results.instance import SERIES, ascii_text, derived_uid
from dicom_node.results.kinds import StudyKind

CONSTANT_DESCRIPTIONS = {"picture": "QCA pictures", "key_image": "QCA key frames"}


def file_in_study(instance: Dataset, kind: StudyKind, number: int, found: str = "") -> Dataset:
    """Moves an object into the one series that its study has for its kind.

    A corrected patient gets new series, since a PACS may refuse one series under two patients.
    """
    rank, name = SERIES[kind]
    patient = (str(instance.get(keyword) or "") for keyword in ("PatientID", "IssuerOfPatientID"))
    instance.SeriesInstanceUID = derived_uid(instance.StudyInstanceUID, *patient, kind)
    instance.SeriesNumber, instance.InstanceNumber = rank * 100_000, number
    description = CONSTANT_DESCRIPTIONS.get(kind) or f"{name}, {found}"
    instance.SeriesDescription = _shortened(ascii_text(description))
    del instance.SeriesDate, instance.SeriesTime
    return instance


def _shortened(description: str) -> str:
    """To DICOM's 64 characters. The count goes before the site, and the last two words stay."""
    short = description.replace("worst: ", "").replace(" detected", "")
    uncounted = re.sub(r"(Up to )?\d+ lesions?, ", "", description)
    for form in (description, short, uncounted, uncounted.replace("worst: ", "")):
        if len(form) <= 64:
            return form
    start, *last = short.rsplit(" ", 2)
    end = f"... {' '.join(last)}"
    return start[: 64 - len(end)].rpartition(" ")[0] + end
