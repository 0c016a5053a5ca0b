"""Reads a DICOM file as far as its pixel data, and gives forgiving access to the attributes."""

import io
import math
from dataclasses import dataclass

from pydicom import Dataset, uid
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataset import FileMetaDataset
from pydicom.errors import BytesLengthException
from pydicom.filereader import read_dataset
from pydicom.multival import MultiValue
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from dicom_node.reading.content import Blob, Content, Deflated, Plain
from engine.errors import UnreadableError

PIXEL_DATA = 0x7FE00010
USUAL_HEADER_BYTES = 1 << 16
MAX_HEADER_BYTES = 1 << 25


@dataclass(frozen=True)
class PixelElement:
    offset: int
    length: int
    vr: str | None


@dataclass(frozen=True)
class DicomFile:
    header: Dataset
    content: Content
    pixels: PixelElement | None


def dicom_start(opening: bytes) -> int | None:
    """Where the first element lies, given a file's first 132 bytes; None if it is not DICOM."""
    if opening[128:132] == b"DICM":
        return 132
    if opening[:4] == b"DICM":
        return 4
    return 0 if opening[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08") else None


def read_header(blob: Blob) -> Dataset:
    return open_dicom(blob).header


def open_dicom(blob: Blob) -> DicomFile:
    opening = Plain(blob, 0).read(0, USUAL_HEADER_BYTES)
    start = dicom_start(opening)
    if start is None:
        raise UnreadableError("not a DICOM file")
    try:
        file = _parse(blob, opening, start)
        # Values are converted on first use; doing it now keeps such failures at this boundary.
        _drop_malformed(file.header)
    except UnreadableError:
        raise
    except Exception as error:  # pydicom has no one exception for a broken data set
        raise UnreadableError("the DICOM header is damaged or cut short") from error
    return file


def _parse(blob: Blob, opening: bytes, start: int) -> DicomFile:
    stream = io.BytesIO(opening)
    stream.seek(start)
    meta = FileMetaDataset(read_dataset(stream, False, True, stop_when=lambda t, *_: t.group != 2))
    start = stream.tell()
    if not meta.get("TransferSyntaxUID"):
        meta.TransferSyntaxUID = _bare_syntax(opening[start : start + 6])
    syntax = meta.TransferSyntaxUID
    deflated = syntax == uid.DeflatedExplicitVRLittleEndian
    content = Deflated(blob, start) if deflated else Plain(blob, start)
    for size in (USUAL_HEADER_BYTES, MAX_HEADER_BYTES):
        data = content.read(0, size)
        whole = len(data) < size
        try:
            header, pixels = _parse_elements(data, syntax)
        except Exception:
            if whole:
                raise
            continue
        if pixels or whole:
            header.file_meta = meta
            if not header.get("SOPClassUID") and meta.get("MediaStorageSOPClassUID"):
                header.SOPClassUID = meta.MediaStorageSOPClassUID
            if not header.get("SOPClassUID"):
                raise UnreadableError("not a DICOM object: it has no SOP class")
            return DicomFile(header, content, pixels)
    raise UnreadableError(f"the DICOM header is damaged or over {MAX_HEADER_BYTES >> 20} MB")


def _bare_syntax(first_element: bytes) -> uid.UID:
    if not first_element[4:6].isupper():
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRBigEndian if first_element[0] == 0 else uid.ExplicitVRLittleEndian


def _parse_elements(data: bytes, syntax: str) -> tuple[Dataset, PixelElement | None]:
    stream = io.BytesIO(data)
    found: list[PixelElement] = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if tag == PIXEL_DATA:
            found.append(PixelElement(stream.tell(), length, vr))
        return tag == PIXEL_DATA

    implicit, little = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
    header = read_dataset(stream, implicit, little, stop_when=at_pixels)
    return header, found[-1] if found else None


def _drop_malformed(dataset: Dataset) -> None:
    """A value that cannot be read as what the standard says it is costs only that attribute."""
    for tag in [tag for tag in dataset.keys() if dictionary_has_tag(tag)]:  # noqa: SIM118
        vr = dictionary_VR(tag)
        try:
            # Text stays as bytes until it is used, so that results can carry it back unchanged.
            element = dataset.get_item(tag) if vr in CUSTOMIZABLE_CHARSET_VR else dataset[tag]
            fits = (element.VR == "SQ") == (vr == "SQ")
        except Exception:  # noqa: BLE001 - pydicom has no one exception for a broken value
            fits = False
        if not fits:
            del dataset[tag]
        elif vr == "SQ":
            for item in element.value:
                _drop_malformed(item)


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """An attribute's values; none if it is absent, empty or not all finite numbers."""
    try:
        value = dataset.get(keyword)
        values = tuple(map(float, value if isinstance(value, MultiValue | list) else [value]))
    except (TypeError, ValueError, BytesLengthException):
        return ()
    return values if all(map(math.isfinite, values)) else ()


def number(dataset: Dataset, keyword: str) -> float | None:
    return next(iter(numbers(dataset, keyword)), None)


def functional_group(header: Dataset, keyword: str, frame_index: int = 0) -> Dataset:
    """An enhanced object's item for a frame, else its shared one, else the header itself."""
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    shared = header.get("SharedFunctionalGroupsSequence") or []
    for groups in (*per_frame[frame_index : frame_index + 1], *shared):
        if groups.get(keyword):
            return groups.get(keyword)[0]
    return header
