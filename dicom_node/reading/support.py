"""What can be read and what is refused. Importing this loads only the standard library."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pydicom import Dataset


XA = "1.2.840.10008.5.1.4.1.1.12.1"
ENHANCED_XA = "1.2.840.10008.5.1.4.1.1.12.1.1"
SECONDARY_CAPTURES = (
    "1.2.840.10008.5.1.4.1.1.7",
    "1.2.840.10008.5.1.4.1.1.7.2",
    "1.2.840.10008.5.1.4.1.1.7.3",
    "1.2.840.10008.5.1.4.1.1.7.4",
)
SOP_CLASSES = (XA, ENHANCED_XA, *SECONDARY_CAPTURES)

Codec = Literal["native", "rle", "jpeg", "jpeg-ls", "jpeg-2000"]
CODECS: dict[str, Codec] = {
    "1.2.840.10008.1.2.4.70": "jpeg",
    "1.2.840.10008.1.2.4.57": "jpeg",
    "1.2.840.10008.1.2.1": "native",
    "1.2.840.10008.1.2.4.80": "jpeg-ls",
    "1.2.840.10008.1.2.4.90": "jpeg-2000",
    "1.2.840.10008.1.2.4.201": "jpeg-2000",
    "1.2.840.10008.1.2.4.202": "jpeg-2000",
    "1.2.840.10008.1.2.5": "rle",
    "1.2.840.10008.1.2": "native",
    "1.2.840.10008.1.2.2": "native",
    "1.2.840.10008.1.2.1.99": "native",
    "1.2.840.10008.1.2.4.81": "jpeg-ls",
    "1.2.840.10008.1.2.4.91": "jpeg-2000",
    "1.2.840.10008.1.2.4.203": "jpeg-2000",
    "1.2.840.10008.1.2.4.51": "jpeg",
    "1.2.840.10008.1.2.4.50": "jpeg",
}
TRANSFER_SYNTAXES = tuple(CODECS)
"""Lossless first, so that a sender given the choice never compresses with loss for our sake."""

PRODUCT = "angionode"
"""The Manufacturer and ManufacturerModelName of every result object."""


def is_own_result(header: Dataset) -> bool:
    return header.get("ManufacturerModelName") == PRODUCT


def missing_uid(header: Dataset) -> str | None:
    """A UID without which no object can refer to this one, as when an anonymiser blanked it."""
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        if not header.get(keyword) or not isinstance(header.get(keyword), str):
            return keyword
    return None


def why_not_angiogram(header: Dataset) -> str | None:
    sop_class = header.get("SOPClassUID")
    if sop_class not in SOP_CLASSES:
        known = getattr(sop_class, "keyword", None)
        kind = sop_class.name if sop_class and known else "of an unknown SOP class"
        return f"not an X-ray angiogram: the object is {kind}"
    if sop_class in SECONDARY_CAPTURES and header.get("Modality") != "XA":
        return "not an X-ray angiogram: a Secondary Capture whose modality is not XA"
    return None
