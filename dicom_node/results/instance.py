"""What all result objects share: the patient, the study, their series and who made them."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from dicom_node.reading.header import number
from dicom_node.reading.support import PRODUCT, SECONDARY_CAPTURES
from dicom_node.reading.views import run_label
from dicom_node.results.inherited import inherited
from dicom_node.results.kinds import Kind, Reference
from engine.findings import Analysis, Lesion
from engine.findings.run import Calibration

# A study sorted by series number shows the pictures of all runs first, then the reports, and so on.
SERIES: dict[Kind, tuple[int, str]] = {
    "picture": (1, "QCA picture"),
    "sr": (2, "QCA report"),
    "sr_3d": (3, "QCA report"),
    "seg": (4, "QCA mask"),
    "presentation": (5, "QCA marks"),
    "key_image": (6, "QCA key frame"),
}


@dataclass(frozen=True)
class Subject:
    """An analysed run, as the makers of result objects see it."""

    header: Dataset
    analysis: Analysis

    def frame_number(self, frame_index: int) -> int | None:
        """From 1. A reference may name a frame only in a multi-frame object."""
        count = number(self.header, "NumberOfFrames")
        if count is None or (count == 1 and self.header.SOPClassUID == SECONDARY_CAPTURES[0]):
            return None
        return frame_index + 1

    def tracking(self, lesion: Lesion, part: str = "") -> tuple[str, str]:
        """The tracking ID and UID of a lesion, or of its "lumen" or "MLD"."""
        name = f"Lesion {self.analysis.lesions.index(lesion) + 1} {part}".strip()
        of_part = uuid.uuid5(uuid.NAMESPACE_OID, f"{lesion.id} {part}")
        return name, f"2.25.{of_part.int}" if part else lesion.id

    def image_reference(self, frame_index: int | None = None) -> Dataset:
        """To one frame of the run, or to all of it."""
        reference = instance_reference(reference_to(self.header))
        if frame_index is not None and (frame_number := self.frame_number(frame_index)):
            reference.ReferencedFrameNumber = frame_number
        return reference


@cache
def product_version() -> str:
    return version(PRODUCT)


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def code_item(value: str, scheme: str, meaning: str) -> Dataset:
    return item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def reference_to(instance: Dataset) -> Reference:
    return Reference(instance.SOPClassUID, instance.SOPInstanceUID, instance.SeriesInstanceUID)


def instance_reference(reference: Reference) -> Dataset:
    return item(
        ReferencedSOPClassUID=reference.sop_class_uid,
        ReferencedSOPInstanceUID=reference.sop_instance_uid,
    )


def spacing(calibration: Calibration) -> list[str]:
    return [f"{calibration.row_mm:.8g}", f"{calibration.column_mm:.8g}"]


def ascii_text(text: str) -> str:
    """Results keep the source's character set, and every one of those holds ASCII."""
    return text.encode("ascii", "replace").decode()


def new_instance(subject: Subject, kind: Kind, sop_class: str, modality: str) -> Dataset:
    instance = item(SOPClassUID=sop_class, Modality=modality)
    stamp(instance, subject, kind)
    return instance


def stamp(instance: Dataset, subject: Subject, kind: Kind) -> None:
    """Puts an object in a new series of the run's study."""
    header = subject.header
    instance.update(inherited(header))
    rank, name = SERIES[kind]
    series, run = (int(number(header, k) or 0) for k in ("SeriesNumber", "InstanceNumber"))
    instance.SeriesNumber = rank * 100_000 + series % 1000 * 100 + run % 100
    instance.SeriesDescription = f"{name} {run_label(header, subject.analysis.key_index)}".strip()[
        :64
    ]
    instance.SeriesInstanceUID = uid.generate_uid(None)
    instance.SOPInstanceUID = uid.generate_uid(None)
    instance.InstanceNumber = 1
    instance.Manufacturer = instance.ManufacturerModelName = PRODUCT
    instance.SoftwareVersions = [product_version(), model_name(subject.analysis)]
    instance.ContentQualification = "RESEARCH"
    now = datetime.now()
    instance.SeriesDate = instance.InstanceCreationDate = now.strftime("%Y%m%d")
    instance.SeriesTime = instance.InstanceCreationTime = now.strftime("%H%M%S")
    if kind != "presentation":
        instance.ContentDate, instance.ContentTime = instance.SeriesDate, instance.SeriesTime
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian


def model_name(analysis: Analysis) -> str:
    return ascii_text(analysis.model or "unnamed model").replace("\\", "/")[:64]
