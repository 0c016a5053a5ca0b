"""The Structured Report, TID 1500. docs/conformance.md shows its tree."""

import uuid
from collections.abc import Sequence
from typing import Any, Literal

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid

from dicom_node.reading.support import PRODUCT
from dicom_node.results import codes, wording
from dicom_node.results.instance import (
    Subject,
    ascii_text,
    instance_reference,
    item,
    model_name,
    new_instance,
    product_version,
    reference_to,
)
from dicom_node.results.kinds import Reference
from dicom_node.results.shapes import closed
from dicom_node.results.summary import lesion_summary, summarise
from engine.findings import Lesion, Point
from engine.regions import box_outline

SOP_CLASSES = {"sr": uid.ComprehensiveSRStorage, "sr_3d": uid.Comprehensive3DSRStorage}
DEVICE_UID = f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, PRODUCT).int}"

Code = hd.sr.CodedConcept
Group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations


def report(
    subject: Subject, kind: Literal["sr", "sr_3d"], predecessors: Sequence[Reference]
) -> Dataset:
    document = new_instance(subject, kind, SOP_CLASSES[kind], "SR")
    document.update(_content(subject))
    document.CompletionFlag = "COMPLETE"
    document.VerificationFlag = "UNVERIFIED"
    document.PreliminaryFlag = "PRELIMINARY"
    document.ReferencedPerformedProcedureStepSequence = []
    document.PerformedProcedureCodeSequence = []
    document.CurrentRequestedProcedureEvidenceSequence = _in_study(
        subject, [reference_to(subject.header)]
    )
    document.CodingSchemeIdentificationSequence = [
        item(CodingSchemeDesignator=codes.PRIVATE_SCHEME, CodingSchemeName=f"{PRODUCT}'s own codes")
    ]
    if earlier := [p for p in predecessors if p.sop_class_uid in SOP_CLASSES.values()]:
        document.PredecessorDocumentsSequence = _in_study(subject, earlier)
    return document


def _in_study(subject: Subject, references: Sequence[Reference]) -> list[Dataset]:
    series = [
        item(SeriesInstanceUID=r.series_instance_uid, ReferencedSOPSequence=[instance_reference(r)])
        for r in references
    ]
    return [item(StudyInstanceUID=subject.header.StudyInstanceUID, ReferencedSeriesSequence=series)]


def _content(subject: Subject) -> Dataset:
    analysis = subject.analysis
    groups = [
        group
        for lesion_number, lesion in enumerate(analysis.lesions, 1)
        for group in _lesion_groups(subject, lesion_number, lesion)
    ]
    device = hd.sr.ObserverContext(
        codes.DEVICE,
        hd.sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name=PRODUCT),
    )
    root = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(observer_device_context=device),
        procedure_reported=codes.IMAGING_PROCEDURE,
        imaging_measurements=groups or [_no_findings(subject)],
    )[0]
    algorithm = hd.sr.AlgorithmIdentification(
        PRODUCT, product_version(), parameters=[f"Model: {model_name(analysis)}"]
    )
    for position, line in enumerate(algorithm):
        root.ContentSequence[-1].ContentSequence.insert(position, line)
    statements = [
        wording.RESEARCH_USE,
        wording.headline(analysis) if groups else wording.NO_LESIONS,
        wording.calibration_text(analysis.calibration),
    ]
    root.ContentSequence.append(_container(codes.EVALUATIONS, [_text(s) for s in statements]))
    if analysis.calibration:
        row_mm, column_mm = summarise(analysis)["mm_per_pixel"]
        method = codes.CALIBRATIONS[analysis.calibration.method]
        lines = [
            hd.sr.CodeContentItem(codes.CALIBRATION_METHOD, method, "CONTAINS"),
            *hd.sr.Measurement(codes.HORIZONTAL_SPACING, column_mm, codes.MM_PER_PIXEL),
            *hd.sr.Measurement(codes.VERTICAL_SPACING, row_mm, codes.MM_PER_PIXEL),
        ]
        root.ContentSequence.append(_container(codes.CALIBRATION, lines))
    return root


def _lesion_groups(subject: Subject, lesion_number: int, lesion: Lesion) -> list[Group]:
    figures = lesion_summary(subject.analysis, lesion)
    group = _group(
        subject,
        subject.tracking(lesion_number),
        closed(box_outline(figures["box"])),
        finding_type=codes.STENOSIS,
        finding_sites=[hd.sr.FindingSite(codes.site(lesion))],
        measurements=_measurements(figures),
    )
    notes = group[0].ContentSequence
    if lesion.segment:
        notes.append(_text(lesion.segment, codes.SYNTAX_SEGMENT))
    if not lesion.measurement:
        notes.append(_text(f"Not measured: {lesion.unmeasured_reason}"))
        return [group]
    notes.append(_text(f"Method: {wording.METHODS[lesion.measurement.method]}"))
    return [
        group,
        _group(
            subject,
            subject.tracking(lesion_number, "MLD"),
            figures["mld_line"],
            finding_type=codes.MLD_SITE,
        ),
        _group(
            subject,
            subject.tracking(lesion_number, "lumen"),
            closed(figures["lumen"]),
            finding_type=codes.LUMEN,
        ),
    ]


def _measurements(figures: dict[str, Any]) -> list[hd.sr.Measurement]:
    suffix, unit = ("px", codes.PIXELS) if figures["mld_mm"] is None else ("mm", codes.MM)
    rows: list[tuple[Code, float | None, Code, Code | None, Code | None]] = [
        (codes.DS, figures["ds_percent"], codes.PERCENT, None, None),
        (codes.MLD, figures[f"mld_{suffix}"], unit, codes.MINIMUM, None),
        (
            codes.REFERENCE_DIAMETER,
            figures[f"reference_{suffix}"],
            unit,
            codes.RECONSTRUCTED,
            codes.FITTED_REFERENCE,
        ),
        (codes.LESION_LENGTH, figures[f"length_{suffix}"], unit, None, None),
        (
            codes.AREA_STENOSIS,
            figures["area_stenosis_percent"],
            codes.PERCENT,
            None,
            codes.CIRCULAR_METHOD,
        ),
        (codes.DS_SPREAD, figures["ds_spread"], codes.PERCENT, None, None),
        (codes.CERTAINTY, round(100 * figures["score"], 1), codes.PERCENT, None, None),
    ]
    return [
        hd.sr.Measurement(name, value, in_unit, derivation=derivation, method=method)
        for name, value, in_unit, derivation, method in rows
        if value is not None
    ]


def _no_findings(subject: Subject) -> Group:
    """highdicom refuses a report without a group, and OHIF one without coordinates."""
    whole_frame = 0, 0, subject.header.Columns, subject.header.Rows
    return _group(
        subject,
        ("No lesion detected", uid.generate_uid(None)),
        closed(box_outline(whole_frame)),
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(codes.SUMMARY, codes.WITHOUT_FINDINGS)
        ],
    )


def _group(
    subject: Subject, tracking: tuple[str, str], points: Sequence[Point], **content: Any
) -> Group:
    header = subject.header
    image = hd.sr.SourceImageForRegion(
        header.SOPClassUID,
        header.SOPInstanceUID,
        [subject.frame_number] if subject.frame_number else None,
    )
    # The Stone viewer looks for this name, and the template leaves the name open.
    image.ConceptNameCodeSequence = [codes.ORIGINAL_SOURCE]
    inside = np.clip(np.array(points, float), 0, (header.Columns, header.Rows))
    return Group(
        hd.sr.TrackingIdentifier(tracking[1], tracking[0]),
        referenced_region=hd.sr.ImageRegion("POLYLINE", inside, image),
        **content,
    )


def _text(text: str, name: Code = codes.COMMENT) -> Dataset:
    return hd.sr.TextContentItem(name, ascii_text(text), "CONTAINS")


def _container(name: Code, lines: Sequence[Any]) -> Dataset:
    container = hd.sr.ContainerContentItem(name, False, relationship_type="CONTAINS")
    container.ContentSequence = hd.sr.ContentSequence(lines)
    return container
