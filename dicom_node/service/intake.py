"""Takes a file that has arrived whole: checks it, routes it, and queues or skips it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import xxhash
from pydicom import Dataset
from pydicom.errors import BytesLengthException

from dicom_node.config import Config
from dicom_node.reading.header import DicomFile, open_dicom
from dicom_node.reading.pixels import NativePixels, locate_pixels
from dicom_node.reading.support import SECONDARY_CAPTURES
from dicom_node.reading.views import run_label
from dicom_node.service.routing import Route, frame_count, route
from engine.errors import UnreadableError
from storage.queue import intake
from storage.queue.intake import Admission, Instance
from storage.queue.jobs import Order
from storage.store import Store

CHUNK_BYTES = 1 << 18
# What an archive may stamp on an object each time it passes it on.
STAMPS = {
    *("InstanceCoercionDateTime", "RetrieveAETitle", "RetrieveURL", "InstanceAvailability"),
    *("OriginalAttributesSequence", "ContributingEquipmentSequence", "SpecificCharacterSet"),
}


def take(
    store: Store,
    config: Config,
    partial: Path,
    calling_ae: str,
    called_ae: str,
    order: Order | None = None,
) -> Admission:
    """Raises UnreadableError for a damaged angiogram. The caller removes `partial` if it remains.

    With an `order`, the rules still choose what is analysed, but not where results go.
    """
    chosen, instance = examine(config, partial, calling_ae, called_ae)
    if chosen.skip_reason:
        return intake.skip(store, instance, calling_ae, chosen.skip_reason)
    order = order or Order(destinations=chosen.destinations)
    return intake.admit(store, instance, calling_ae, partial, order)


def examine(config: Config, path: Path, calling_ae: str, called_ae: str) -> tuple[Route, Instance]:
    file = open_dicom(path)
    chosen = route(config, file.header, calling_ae, called_ae)
    if not chosen.skip_reason:
        try:
            return chosen, replace(_checked_instance(file), size_bytes=path.stat().st_size)
        except UnreadableError as error:
            if file.header.SOPClassUID not in SECONDARY_CAPTURES:
                raise
            # A screen recording, say, which must not fail the transfer of its study.
            chosen = Route(f"a Secondary Capture that cannot be read: {error}", steps=chosen.steps)
    return chosen, describe(file.header)


def _checked_instance(file: DicomFile) -> Instance:
    """Describes a run whose pixel data is all there, with a digest of its content."""
    pixels = locate_pixels(file)
    instance = describe(file.header)
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        if not _text(file.header, keyword):
            raise UnreadableError(f"the header has no {keyword}")
    if isinstance(pixels, NativePixels):
        start, end = pixels.element.offset, pixels.element.offset + pixels.element.length
    else:
        start, end = pixels.bounds[0], pixels.bounds[-1]
    digest = xxhash.xxh3_128("\n".join(_content(file.header)).encode(errors="replace"))
    for offset in range(start, end, CHUNK_BYTES):
        digest.update(file.content.read(offset, min(CHUNK_BYTES, end - offset)))
    return replace(instance, digest=digest.hexdigest())


def describe(header: Dataset) -> Instance:
    return Instance(
        sop_instance_uid=_text(header, "SOPInstanceUID"),
        sop_class_uid=_text(header, "SOPClassUID"),
        study_uid=_text(header, "StudyInstanceUID"),
        patient_id=_text(header, "PatientID"),
        patient_name=_text(header, "PatientName"),
        accession_number=_text(header, "AccessionNumber"),
        study_date=_text(header, "StudyDate"),
        label=run_label(header),
        frames=frame_count(header) if "Rows" in header else 0,
    )


def storable(text: object) -> str:
    """Text that any database takes."""
    return str(text).replace("\0", "").encode(errors="replace").decode().strip()[:256]


def _text(header: Dataset, keyword: str) -> str:
    return storable(header.get(keyword) or "")


def _content(header: Dataset) -> Iterator[str]:
    """The public attributes, alike in every uncompressed encoding."""
    for tag in sorted(header.keys()):
        if tag.is_private or tag.element == 0:
            continue
        try:
            element = header[tag]
        except (ValueError, OverflowError, NotImplementedError, BytesLengthException):
            continue
        if element.keyword in STAMPS or element.is_empty:
            continue
        if element.VR == "SQ":
            for item in element.value:
                yield from _content(item)
        else:
            yield f"{tag} {element.value}"
