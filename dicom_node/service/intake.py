"""Takes a file that has arrived whole: checks it, routes it, and queues or skips it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from dicom_node.config import Config
from dicom_node.reading import fingerprint
from dicom_node.reading.header import DicomFile, open_dicom, read_header
from dicom_node.reading.pixels import locate_pixels
from dicom_node.reading.support import SECONDARY_CAPTURES
from dicom_node.reading.views import view_of
from dicom_node.service.membership import roster_of
from dicom_node.service.routing import Route, frame_count, route
from engine.errors import UnreadableError
from engine.findings.study_layout import view_to_json
from storage.queue import intake
from storage.queue.intake import Admission, Instance
from storage.queue.jobs import Order
from storage.store import Store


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
    return intake.admit(store, instance, calling_ae, partial, order, roster_of(config))


def examine(config: Config, path: Path, calling_ae: str, called_ae: str) -> tuple[Route, Instance]:
    file = open_dicom(path)
    if file.header.SOPClassUID in SECONDARY_CAPTURES:
        # This counts the frames, lest a run whose header omits their number be skipped as a still.
        with suppress(UnreadableError):
            locate_pixels(file)
    chosen = route(config, file.header, calling_ae, called_ae)
    if not chosen.skip_reason:
        try:
            return chosen, replace(_checked_instance(file), size_bytes=path.stat().st_size)
        except UnreadableError as error:
            if file.header.SOPClassUID not in SECONDARY_CAPTURES:
                raise
            # A screen recording, say, which must not fail the transfer of its study.
            chosen = Route(f"a Secondary Capture that cannot be read: {error}", steps=chosen.steps)
    # By this, a run that a rule now skips is known even in another study.
    geometry_digest = fingerprint.of_geometry(file.header) if chosen.steps else None
    return chosen, replace(describe(file.header), geometry_digest=geometry_digest)


def _checked_instance(file: DicomFile) -> Instance:
    """Describes a run whose pixel data is all there, with a digest of its content."""
    pixels = locate_pixels(file)
    instance = describe(file.header)
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        if not _text(file.header, keyword):
            raise UnreadableError(f"the header has no {keyword}")
    digest, parts = fingerprint.as_sent(file, pixels)
    return replace(instance, digest=digest, **parts)  # type: ignore[arg-type]


def describe(header: Dataset) -> Instance:
    view = replace(view_of(header), id=_text(header, "SOPInstanceUID"))
    return Instance(
        sop_instance_uid=_text(header, "SOPInstanceUID"),
        sop_class_uid=_text(header, "SOPClassUID"),
        study_uid=_text(header, "StudyInstanceUID"),
        patient_id=_text(header, "PatientID"),
        issuer=_issuer(header),
        patient_name=_text(header, "PatientName"),
        accession_number=_text(header, "AccessionNumber"),
        study_date=_text(header, "StudyDate"),
        label=view.label(),
        view=view_to_json(view),
        frames=frame_count(header) if "Rows" in header else 0,
        **fingerprint.of_person(header),  # type: ignore[arg-type]
    )


def whose(path: Path) -> tuple[str, str] | None:
    """The patient ID and issuer in a DICOM file, of which only the start need be there."""
    try:
        header = read_header(path)
    except (UnreadableError, OSError):
        return None
    return _text(header, "PatientID"), _issuer(header)


def _issuer(header: Dataset) -> str:
    qualifiers = header.get("IssuerOfPatientIDQualifiersSequence") or [Dataset()]
    return _text(header, "IssuerOfPatientID") or _text(qualifiers[0], "UniversalEntityID")


def storable(text: object) -> str:
    """Text that any database takes."""
    return str(text).replace("\0", "").encode(errors="replace").decode().strip()[:256]


def _text(header: Dataset, keyword: str) -> str:
    return storable(header.get(keyword) or "")
