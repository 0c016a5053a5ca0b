"""A result object's bytes, in Explicit VR Little Endian.

They are what `Dataset.save_as` writes, which is slower: it looks through a sequence again at each
level of its nesting, and encodes each of a report's many equal codes afresh.
"""

import struct
from functools import lru_cache
from pathlib import Path

from pydicom import Dataset
from pydicom.config import IGNORE
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filebase import DicomBytesIO, DicomFileLike
from pydicom.filewriter import (
    correct_ambiguous_vr_element,
    write_data_element,
    write_file_meta_info,
)

_SEQUENCE, _ITEM = struct.Struct("<HH2s2xI"), struct.Struct("<HHI")


def save(instance: Dataset, path: Path) -> None:
    meta = instance.file_meta
    meta.MediaStorageSOPClassUID = instance.SOPClassUID
    meta.MediaStorageSOPInstanceUID = instance.SOPInstanceUID
    with path.open("wb") as file:
        file.write(bytes(128) + b"DICM")
        write_file_meta_info(DicomFileLike(file), meta)
        file.write(encoded(instance))


def encoded(instance: Dataset) -> bytes:
    stated = instance.get("SpecificCharacterSet") or ()
    return _elements(instance, (stated,) if isinstance(stated, str) else tuple(stated))


def _elements(dataset: Dataset, character_set: tuple[str, ...]) -> bytes:
    parts: list[bytes] = []
    for tag, held in sorted((int(tag), held) for tag, held in dataset.items()):
        element = held if isinstance(held, DataElement) else dataset[tag]
        vr, value = element.VR, element.value
        if vr == "SQ":
            items = (_elements(item, character_set) for item in value)
            body = b"".join(_ITEM.pack(0xFFFE, 0xE000, len(item)) + item for item in items)
            parts += _SEQUENCE.pack(tag >> 16, tag & 0xFFFF, b"SQ", len(body)), body
        elif isinstance(value, str):
            parts.append(_text(tag, vr, str(value), character_set))
        else:
            parts.append(_any(correct_ambiguous_vr_element(element, dataset, True), character_set))
    return b"".join(parts)


@lru_cache(512)
def _text(tag: int, vr: str, value: str, character_set: tuple[str, ...]) -> bytes:
    return _any(DataElement(tag, vr, value, validation_mode=IGNORE), character_set)


def _any(element: DataElement | RawDataElement, character_set: tuple[str, ...]) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    write_data_element(buffer, element, list(character_set))
    return buffer.getvalue()
