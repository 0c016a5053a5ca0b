"""The patient and study attributes that result objects take over from their source.

One malformed attribute can make a whole object unreadable, so only valid ones are copied. The
identifiers are the exception: a PACS files a result by them, valid or not.
"""

import codecs
import re
import unicodedata
from datetime import date

from pydicom import Dataset, charset, config, uid
from pydicom.datadict import dictionary_VM, dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.errors import BytesLengthException
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, STR_VR, TEXT_VR_DELIMS, validate_value

ALWAYS_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
COPIED_IF_PRESENT = (
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence"),
    *("TypeOfPatientID", "OtherPatientIDsSequence", "OtherPatientNames", "PatientBirthTime"),
    *("PatientComments", "PatientAge", "PatientSize", "PatientWeight", "QualityControlSubject"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
    *("StudyDescription", "IssuerOfAccessionNumberSequence", "ProcedureCodeSequence"),
    *("PhysiciansOfRecord", "NameOfPhysiciansReadingStudy", "AdmissionID"),
    *("EthnicGroup", "Occupation", "AdditionalPatientHistory", "AdmittingDiagnosesDescription"),
    *("MedicalAlerts", "Allergies", "SmokingStatus", "PregnancyStatus", "PatientState"),
    *("ConsultingPhysicianName", "IssuerOfAdmissionIDSequence"),
)
REQUEST = (
    *("RequestedProcedureID", "RequestedProcedureDescription", "RequestedProcedureCodeSequence"),
    *("ScheduledProcedureStepID", "ScheduledProcedureStepDescription"),
    *("ScheduledProtocolCodeSequence", "AccessionNumber", "ReasonForTheRequestedProcedure"),
)
IDENTIFIERS = (
    *("PatientName", "PatientID", "IssuerOfPatientID"),
    *("StudyInstanceUID", "StudyID", "AccessionNumber"),
)
ENUMERATED = {
    "PatientSex": ("M", "F", "O"),
    "QualityControlSubject": ("YES", "NO"),
    "PatientIdentityRemoved": ("YES", "NO"),
    "SmokingStatus": ("YES", "NO", "UNKNOWN"),
    "PregnancyStatus": (1, 2, 3, 4),
    "UniversalEntityIDType": ("DNS", "EUI64", "ISO", "URI", "UUID", "X400", "X500"),
}
DATE_AND_TIME = {
    "DA": r"([12]\d{3})[-./]?(\d\d)[-./]?(\d\d)",
    "TM": r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-5]\d|60)(\.\d{1,6})?)?)?",
}
LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
PERHAPS_LOSSY = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)
PARAGRAPH_VRS = ("LT", "ST", "UT")

_UNIVERSAL = ("UniversalEntityID", "UniversalEntityIDType")
_CODE = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
_CODES = [(*_CODE, "CodingSchemeVersion"), _CODE, ("LongCodeValue", *_CODE[1:])]
_ISSUERS = [("LocalNamespaceEntityID", *_UNIVERSAL), _UNIVERSAL, ("LocalNamespaceEntityID",)]
_OTHER_ID = ("PatientID", "TypeOfPatientID")
ITEM_FORMS: dict[str, list[tuple[str, ...]]] = {
    "DeidentificationMethodCodeSequence": _CODES,
    "ProcedureCodeSequence": _CODES,
    "RequestedProcedureCodeSequence": _CODES,
    "ScheduledProtocolCodeSequence": _CODES,
    "OtherPatientIDsSequence": [(*_OTHER_ID, "IssuerOfPatientID"), _OTHER_ID],
    "IssuerOfPatientIDQualifiersSequence": [(*_UNIVERSAL, "IdentifierTypeCode"), _UNIVERSAL],
    "IssuerOfAccessionNumberSequence": _ISSUERS,
    "IssuerOfAdmissionIDSequence": _ISSUERS,
}
"""The sets of attributes that make a whole item, fullest first. An item with none is left out."""


def inherited(header: Dataset) -> Dataset:
    """Type 2 attributes that are absent or invalid come back empty, and others are left out."""
    made = Dataset()
    terms = _character_set(header)
    if terms:
        made.SpecificCharacterSet = terms
    for keyword in (*ALWAYS_COPIED, *COPIED_IF_PRESENT):
        element = _copied(header, keyword, terms, as_it_is=keyword in IDENTIFIERS)
        if element is not None:
            made.add(element)
        elif keyword in ALWAYS_COPIED:
            setattr(made, keyword, None)
    methods = "DeidentificationMethod", "DeidentificationMethodCodeSequence"
    if made.get("PatientIdentityRemoved") == "YES" and not any(m in made for m in methods):
        made.DeidentificationMethod = "Not known"
    offset = _stored(header, "TimezoneOffsetFromUTC") or b""
    if re.fullmatch(rb"[+-](0\d|1[0-4])[0-5]\d", offset):
        made.TimezoneOffsetFromUTC = offset.decode()
    return made


def requests(header: Dataset) -> list[Dataset]:
    """The orders that the run was taken for, by which a RIS finds its results."""
    keyword, terms = "RequestAttributesSequence", _character_set(header)
    if keyword not in header or header[keyword].VR != "SQ":
        return []
    items = (
        Dataset({x.tag: x for name in REQUEST if (x := _copied(item, name, terms)) is not None})
        for item in header[keyword].value
    )
    return [item for item in items if item]


def is_lossy(header: Dataset) -> bool:
    """Old files say so in a retired attribute, and others only by their transfer syntax."""
    syntax = header.file_meta.TransferSyntaxUID
    stated = header.get("LossyImageCompression"), header.get("LossyImageCompressionRetired")
    return "01" in stated or syntax in LOSSY or (syntax in PERHAPS_LOSSY and "00" not in stated)


def _character_set(header: Dataset) -> list[str]:
    """Its defined terms, also where the source spells one otherwise, as "ISO IR 100" or "UTF-8"."""
    stated = (_stored(header, "SpecificCharacterSet") or b"").decode("ascii", "replace")
    terms = [term.strip() for term in stated.split("\\")]
    if not any(terms) or set(terms) <= set(charset.python_encoding):
        return terms if any(terms) else []
    for term, encoding in charset.python_encoding.items():
        spellings = _letters(term), _letters(encoding), _letters(codecs.lookup(encoding).name)
        if encoding != charset.default_encoding and _letters(stated) in spellings:
            return [term]
    return []


def _letters(name: str) -> str:
    return re.sub("[^A-Z0-9]", "", name.upper())


def _copied(
    source: Dataset, keyword: str, terms: list[str], as_it_is: bool = False
) -> DataElement | None:
    vr = dictionary_VR(keyword)
    if vr == "SQ":
        items = _items(source, keyword, terms)
        return DataElement(keyword, vr, items) if items else None
    if vr not in STR_VR:
        value = source.get(keyword)
        return DataElement(keyword, vr, int(value)) if value in ENUMERATED[keyword] else None
    stored = _stored(source, keyword)
    if stored and vr in DATE_AND_TIME:
        stored = _modern(vr, stored)
    if not stored or not (as_it_is or _is_valid(keyword, stored, terms)):
        return None
    if vr not in CUSTOMIZABLE_CHARSET_VR:
        return DataElement(keyword, vr, stored.decode("latin-1"), validation_mode=config.IGNORE)
    # As bytes, a name survives even a character set that the header states wrongly.
    return DataElement(
        keyword, vr, stored, already_converted=vr != "PN", validation_mode=config.IGNORE
    )


def _items(source: Dataset, keyword: str, terms: list[str]) -> list[Dataset]:
    if keyword not in source or source[keyword].VR != "SQ":
        return []
    items = []
    for stated in source[keyword].value:
        for form in ITEM_FORMS[keyword]:
            elements = [_copied(stated, name, terms) for name in form]
            if all(element is not None for element in elements):
                items.append(Dataset({x.tag: x for x in elements if x is not None}))
                break
    return items[:1] if keyword.startswith("Issuer") else items


def _stored(source: Dataset, keyword: str) -> bytes | None:
    """The bytes of a text attribute without their padding; None if it was not written as text."""
    element = source.get_item(keyword) if keyword in source else None
    if element is None or element.VR not in (*STR_VR, "UN", None):
        return None
    if not isinstance(element, DataElement):
        return (element.value or b"").rstrip(b" \0")
    # The header's reader has converted it, or it was made in memory.
    buffer = DicomBytesIO()
    buffer.is_little_endian = buffer.is_implicit_VR = True
    try:
        write_data_element(buffer, element, source.get("SpecificCharacterSet"))
    except (TypeError, ValueError, BytesLengthException):
        return None
    return buffer.getvalue()[8:].rstrip(b" \0")


def _modern(vr: str, stored: bytes) -> bytes | None:
    """Files from before 1993 write 1992.10.13 and 08:30:00, which are no longer allowed."""
    parts = re.fullmatch(DATE_AND_TIME[vr], stored.decode("ascii", "replace").strip())
    return "".join(parts.groups("")).encode() if parts else None


def _is_valid(keyword: str, stored: bytes, terms: list[str]) -> bool:
    vr, encodings = dictionary_VR(keyword), charset.convert_encodings(terms)
    if not stored.isascii() and encodings == [charset.default_encoding]:
        return False
    try:
        # Only pydicom knows escape sequences, but it warns where a codec raises.
        escaped = charset.ESC in stored and len(terms) > 1
        text = (
            charset.decode_bytes(stored, encodings, TEXT_VR_DELIMS | {ord("^"), ord("=")})
            if escaped
            else stored.decode(encodings[0])
        )
        values = [text] if vr in PARAGRAPH_VRS else text.split("\\")
        for value in values:
            validate_value(vr, value, config.RAISE)
        if vr == "DA":
            date.fromisoformat(text)
    except ValueError:
        return False
    controls = {c for c in text if unicodedata.category(c) == "Cc" or c == "\ufffd"}
    return (
        controls <= set("\r\n\f" if vr in PARAGRAPH_VRS else "")
        and (len(values) == 1 or dictionary_VM(keyword) != "1")
        and (vr != "PN" or all(group.count("^") < 5 for group in re.split(r"[=\\]", text)))
        and text in ENUMERATED.get(keyword, (text,))
    )
