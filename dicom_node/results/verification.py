"""Who has signed a document, in DICOM's terms."""

import re
from datetime import datetime

from pydicom import Dataset, charset

from dicom_node.results.instance import Subject, ascii_text, item
from engine.findings.review import Signature

UTF_8 = "ISO_IR 192"


def verify(report: Dataset, subject: Subject, signature: Signature) -> None:
    offset = report.get("TimezoneOffsetFromUTC")
    at = signature.at.astimezone(datetime.strptime(offset, "%z").tzinfo if offset else None)
    institution = str((subject.identity or subject.header).get("InstitutionName") or "")
    observer = item(
        VerifyingObserverName=observer_name(report, signature),
        VerifyingObserverIdentificationCodeSequence=[],
        VerifyingOrganization=_spelled(report, institution) or "Not stated",
        VerificationDateTime=at.strftime("%Y%m%d%H%M%S%z"),
    )
    report.VerifyingObserverSequence = [observer]
    report.VerificationFlag, report.PreliminaryFlag = "VERIFIED", "FINAL"


def observer_name(report: Dataset, signature: Signature) -> str:
    """An account's name is not split into parts, so all of it stands as the family name."""
    return f"{_spelled(report, signature.name)}^"


def _spelled(report: Dataset, text: str) -> str:
    """The patient's name is copied as bytes, so the character set changes only if it is ASCII."""
    text = " ".join(re.sub(r"[\\^=\x00-\x1f]", " ", text).split())
    is_plain = all(str(x.value).isascii() for x in report.iterall())
    if is_plain and not text.isascii():
        report.SpecificCharacterSet = UTF_8
    terms = report.get("SpecificCharacterSet")
    try:
        encoding = charset.convert_encodings(terms)[0] if terms else "ascii"
        return text.encode(encoding)[:63].decode(encoding, "ignore")
    except UnicodeError:
        return ascii_text(text)[:63]
