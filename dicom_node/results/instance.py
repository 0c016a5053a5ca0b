"""What all result objects share: the patient, the study, their series and who made them."""

import copy
import unicodedata
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from dicom_node.reading.header import number
from dicom_node.reading.support import PRODUCT, SECONDARY_CAPTURES
from dicom_node.reading.views import run_label
from dicom_node.results.inherited import inherited, requests
from dicom_node.results.kinds import Reference, StudyKind
from engine.findings import Analysis, Lesion, wording
from engine.findings.review import Signature
from engine.findings.run import Calibration

# A study sorted by series number shows the pictures of all runs first, then the reports, and so on.
SERIES: dict[StudyKind, tuple[int, str]] = {
    "picture": (1, "QCA picture"),
    "sr": (2, "QCA report"),
    "sr_3d": (3, "QCA report"),
    "seg": (4, "QCA mask"),
    "presentation": (5, "QCA marks"),
    "key_image": (6, "QCA key frame"),
    "pdf": (7, "QCA PDF"),
}
BY_HAND_RANKS = 10
DEVICE_UID = f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, PRODUCT).int}"
ALGORITHM = ("109102", "DCM", "Processing Equipment")
REQUEST_IN_REPORT = (
    *("RequestedProcedureID", "RequestedProcedureDescription", "RequestedProcedureCodeSequence"),
    *("PlacerOrderNumberImagingServiceRequest", "FillerOrderNumberImagingServiceRequest"),
    "ReferencedStudySequence",
)


@dataclass(frozen=True)
class Subject:
    """An analysed run, as the makers of result objects see it."""

    header: Dataset
    analysis: Analysis
    name: str = ""
    """The run's, in an object that covers a study."""
    numbers: Mapping[str, int] = field(default_factory=dict)
    """By id, each lesion's number in that study."""
    identity: Dataset | None = None
    """The header whose patient and study attributes all of that study's objects carry."""
    signature: Signature | None = None

    @cached_property
    def inherited(self) -> Dataset:
        return inherited(self.identity or self.header)

    @property
    def notice(self) -> str:
        return wording.notice(bool(self.signature))

    @property
    def standing(self) -> str:
        """For titles and descriptions."""
        return f"{'signed' if self.signature else 'unverified'} research result"

    def number(self, lesion: Lesion) -> int:
        return self.numbers.get(lesion.id) or self.analysis.lesions.index(lesion) + 1

    def frame_number(self, frame_index: int) -> int | None:
        """From 1. A reference may name a frame only in a multi-frame object."""
        count = number(self.header, "NumberOfFrames")
        if count is None or (count == 1 and self.header.SOPClassUID == SECONDARY_CAPTURES[0]):
            return None
        return frame_index + 1

    def tracking(self, lesion: Lesion, part: str = "") -> tuple[str, str]:
        """The tracking ID and UID of a lesion, or of its "lumen" or "MLD"."""
        words = f"Lesion {self.number(lesion)}", part, self.name and f"({self.name})"
        return " ".join(filter(None, words)), derived_uid(lesion.id, part) if part else lesion.id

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


def in_study(instance: Dataset, references: Sequence[Reference]) -> list[Dataset]:
    """As a document refers to other instances of its own study."""
    by_series: dict[str, list[Dataset]] = {}
    for reference in references:
        by_series.setdefault(reference.series_instance_uid, []).append(
            instance_reference(reference)
        )
    series = [item(SeriesInstanceUID=k, ReferencedSOPSequence=v) for k, v in by_series.items()]
    return [item(StudyInstanceUID=instance.StudyInstanceUID, ReferencedSeriesSequence=series)]


def spacing(calibration: Calibration) -> list[str]:
    return [f"{calibration.row_mm:.8g}", f"{calibration.column_mm:.8g}"]


def ascii_text(text: str) -> str:
    """Results keep the source's character set, and every one of those holds ASCII."""
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return "".join(letters).encode("ascii", "replace").decode()


def new_instance(subject: Subject, kind: StudyKind, sop_class: str, modality: str) -> Dataset:
    instance = item(SOPClassUID=sop_class, Modality=modality)
    stamp(instance, subject, kind)
    return instance


def stamp(instance: Dataset, subject: Subject, kind: StudyKind) -> None:
    """Puts an object in a new series of the run's study."""
    header = subject.header
    instance.update({element.tag: copy.copy(element) for element in subject.inherited})
    _relate_to_request(instance, subject.identity or header)
    rank, name = SERIES[kind]
    settings = subject.analysis.settings
    if settings and (settings.box or settings.frame_index is not None):
        # It may contradict the run's own result, so it must not look like another version of it.
        rank, name = rank + BY_HAND_RANKS, f"{name} by hand"
    instance.SeriesNumber = rank * 100_000 + run_number(header)
    label = run_label(header, subject.analysis.key_index)
    instance.SeriesDescription = f"{name} {label}".strip()[:64]
    instance.SeriesInstanceUID = uid.generate_uid(None)
    instance.SOPInstanceUID = uid.generate_uid(None)
    instance.InstanceNumber = 1
    maker = item(Manufacturer=PRODUCT, ManufacturerModelName=PRODUCT)
    maker.SoftwareVersions = [product_version(), model_name(subject.analysis)]
    instance.update(maker)
    maker.update(item(DeviceUID=DEVICE_UID, PurposeOfReferenceCodeSequence=[code_item(*ALGORITHM)]))
    instance.ContributingEquipmentSequence = [maker]
    instance.ContentQualification = "RESEARCH"
    # The source's offset from UTC, once copied, holds for every time in the object.
    offset = instance.get("TimezoneOffsetFromUTC")
    now = datetime.now(datetime.strptime(offset, "%z").tzinfo if offset else None)
    instance.SeriesDate = instance.InstanceCreationDate = now.strftime("%Y%m%d")
    instance.SeriesTime = instance.InstanceCreationTime = now.strftime("%H%M%S")
    if kind != "presentation":
        instance.ContentDate, instance.ContentTime = instance.SeriesDate, instance.SeriesTime
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian


def _relate_to_request(instance: Dataset, header: Dataset) -> None:
    """A report names the order in another form than an image does."""
    stated = requests(header)
    if stated and instance.Modality != "SR":
        instance.RequestAttributesSequence = stated
    elif stated:
        instance.ReferencedRequestSequence = [Dataset() for _ in stated]
        for named, request in zip(instance.ReferencedRequestSequence, stated, strict=True):
            named.update(item(**dict.fromkeys(REQUEST_IN_REPORT)))
            named.add(instance["StudyInstanceUID"])
            named.add(instance["AccessionNumber"])
            named.update({x.tag: x for x in request if x.keyword in named})


def run_number(header: Dataset) -> int:
    """Up to five digits that sort a study's runs."""
    series, run = (int(number(header, k) or 0) for k in ("SeriesNumber", "InstanceNumber"))
    return series % 1000 * 100 + run % 100


def derived_uid(*parts: object) -> str:
    """The same whenever the parts are."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, ' '.join(map(str, parts))).int}"


def model_name(analysis: Analysis) -> str:
    return ascii_text(analysis.model or "unnamed model").replace("\\", "/")[:64]
