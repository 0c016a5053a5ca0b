"""Digests by which a run is known again. They are stored, so what they cover must not change."""

from collections.abc import Collection, Iterator

import numpy as np
import xxhash
from pydicom import Dataset
from pydicom.errors import BytesLengthException
from pydicom.tag import Tag

from dicom_node.reading.header import DicomFile, number, numbers
from dicom_node.reading.pixels import NativePixels, PixelData

CHUNK_BYTES = 1 << 18
# What an archive may stamp on an object each time it passes it on.
STAMPS = {
    *("InstanceCoercionDateTime", "RetrieveAETitle", "RetrieveURL", "InstanceAvailability"),
    *("OriginalAttributesSequence", "ContributingEquipmentSequence", "SpecificCharacterSet"),
}
PATIENT_GROUP = 0x0010
PERSON = {"birth_date_digest": "PatientBirthDate", "sex_digest": "PatientSex"}
STUDY = {
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "StudyDescription"),
    *("AccessionNumber", "IssuerOfAccessionNumberSequence", "AdmissionID"),
    *("ReferringPhysicianName", "ProcedureCodeSequence", "RequestAttributesSequence"),
}
GEOMETRY_NUMBERS = (
    *("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio"),
    *("DistanceSourceToDetector", "DistanceSourceToPatient", "FrameTime", "FrameTimeVector"),
    *("EstimatedRadiographicMagnificationFactor", "PositionerPrimaryAngle"),
    "PositionerSecondaryAngle",
)
GEOMETRY = {
    *("SeriesInstanceUID", "PixelSpacingCalibrationType"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
}


def as_sent(file: DicomFile, pixels: PixelData) -> tuple[str, dict[str, str | None]]:
    """The digest of the whole object, and those of its parts. No frame is decoded."""
    header = file.header
    if isinstance(pixels, NativePixels):
        start, end = pixels.element.offset, pixels.element.offset + pixels.element.length
    else:
        start, end = pixels.bounds[0], pixels.bounds[-1]
    attributes = {tag: list(_lines(header, [tag])) for tag in sorted(header.keys())}
    whole, encoded = _digest(*(x for lines in attributes.values() for x in lines)), _shape(pixels)
    for offset in range(start, end, CHUNK_BYTES):
        chunk = file.content.read(offset, min(CHUNK_BYTES, end - offset))
        whole.update(chunk)
        encoded.update(chunk)
    named = {tag: header[tag].keyword for tag, lines in attributes.items() if lines}
    subject = [attributes[x] for x in named if x.group == PATIENT_GROUP or named[x] in STUDY]
    return whole.hexdigest(), {
        "encoded_digest": encoded.hexdigest(),
        "subject_digest": _digest(*subject).hexdigest(),
        "geometry_digest": of_geometry(header),
        **of_person(header),
    }


def of_person(header: Dataset) -> dict[str, str | None]:
    """Alike however an archive spells them, such as a date with the dots of ACR-NEMA."""
    stated = {
        name: "".join(filter(str.isalnum, str(header.get(keyword) or ""))).upper()
        for name, keyword in PERSON.items()
    }
    return {name: _digest(text).hexdigest() if text else None for name, text in stated.items()}


def of_geometry(header: Dataset) -> str:
    tags = sorted(Tag(keyword) for keyword in GEOMETRY if keyword in header)
    return _digest(
        *filter(None, (list(_lines(header, [tag])) for tag in tags)),
        *(numbers(header, keyword) for keyword in GEOMETRY_NUMBERS),
        header.get("PhotometricInterpretation") == "MONOCHROME1",
    ).hexdigest()


def of_frames(file: DicomFile, pixels: PixelData) -> str:
    """Alike in every lossless encoding. Decodes every frame, so it is for a worker process."""
    # Codecs differ in what they leave in the bits above those that the header calls stored.
    mask = np.uint16(2 ** min(max(int(number(file.header, "BitsStored") or 16), 8), 16) - 1)
    digest = _shape(pixels)
    for index in range(pixels.layout.frame_count):
        digest.update((pixels.stored(index).astype("<u2") & mask).tobytes())
    return digest.hexdigest()


def _shape(pixels: PixelData) -> xxhash.xxh3_128:
    return _digest(pixels.layout.frame_count, *pixels.layout.shape[:2])


def _digest(*lines: object) -> xxhash.xxh3_128:
    return xxhash.xxh3_128("\n".join(map(str, lines)).encode(errors="replace"))


def _lines(header: Dataset, tags: Collection) -> Iterator[str]:
    """The public attributes, alike in every uncompressed encoding."""
    for tag in sorted(tags):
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
                yield from _lines(item, item.keys())
        else:
            yield f"{tag} {element.value}"
