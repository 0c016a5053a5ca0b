"""The Structured Report, TID 1500. docs/conformance.md shows its tree."""

import uuid
from collections.abc import Sequence
from typing import Any, Literal

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid

from dicom_node.reading.support import PRODUCT
from dicom_node.results import codes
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
from engine.findings import Analysis, Lesion, Point, wording
from engine.findings.shapes import box_outline, closed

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
    groups = [group for lesion in analysis.lesions for group in _lesion_groups(subject, lesion)]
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
        wording.headline(analysis) if groups else wording.caveat(analysis),
        wording.calibration_text(analysis.calibration),
        wording.threshold_text(analysis),
    ]
    root.ContentSequence.append(_container(codes.EVALUATIONS, [_text(s) for s in statements if s]))
    if analysis.calibration:
        row_mm, column_mm = analysis.calibration.row_mm, analysis.calibration.column_mm
        method = codes.CALIBRATIONS[analysis.calibration.method]
        lines = [
            hd.sr.CodeContentItem(codes.CALIBRATION_METHOD, method, "CONTAINS"),
            *hd.sr.Measurement(codes.HORIZONTAL_SPACING, column_mm, codes.MM_PER_PIXEL),
            *hd.sr.Measurement(codes.VERTICAL_SPACING, row_mm, codes.MM_PER_PIXEL),
        ]
        root.ContentSequence.append(_container(codes.CALIBRATION, lines))
    return root


def _lesion_groups(subject: Subject, lesion: Lesion) -> list[Group]:
    def group(part: str, points: Sequence[Point], **content: Any) -> Group:
        tracking = subject.tracking(lesion, part)
        return _group(subject, tracking, lesion.frame_index, points, **content)

    box = group(
        "",
        closed(box_outline(lesion.box)),
        finding_type=codes.FINDINGS[lesion.kind],
        finding_sites=[hd.sr.FindingSite(codes.site(lesion))],
        measurements=_measurements(subject.analysis, lesion),
    )
    notes = box[0].ContentSequence
    if lesion.segments:
        notes.append(_text(" or ".join(lesion.segments), codes.SYNTAX_SEGMENT))
    if not (measured := lesion.measurement):
        notes.append(_text(f"Not measured: {wording.why_not_measured(lesion)}"))
        return [box]
    notes.append(_text(f"Method: {wording.METHODS[measured.method]}"))
    return [
        box,
        group("MLD", measured.mld_line, finding_type=codes.MLD_SITE),
        group("lumen", closed(measured.lumen), finding_type=codes.LUMEN),
    ]


def _measurements(analysis: Analysis, lesion: Lesion) -> list[hd.sr.Measurement]:
    def length(px: float) -> tuple[float | None, Code]:
        return (analysis.to_mm(px), codes.MM) if analysis.calibration else (px, codes.PIXELS)

    rows: list[tuple[Code, float | None, Code, Code | None, Code | None]] = []
    if measured := lesion.measurement:
        reference = length(measured.reference_px)
        area = measured.area_stenosis_percent
        rows += [
            (codes.DS, measured.ds_percent, codes.PERCENT, None, None),
            (codes.MLD, *length(measured.mld_px), codes.MINIMUM, None),
            (codes.REFERENCE_DIAMETER, *reference, codes.RECONSTRUCTED, codes.FITTED_REFERENCE),
            (codes.LESION_LENGTH, *length(measured.length_px), None, None),
            (codes.AREA_STENOSIS, area, codes.PERCENT, None, codes.CIRCULAR_METHOD),
            (codes.DS_SPREAD, lesion.ds_spread, codes.PERCENT, None, None),
        ]
    rows.append((codes.CERTAINTY, round(100 * lesion.score, 1), codes.PERCENT, None, None))
    return [
        hd.sr.Measurement(name, value, in_unit, derivation=derivation, method=method)
        for name, value, in_unit, derivation, method in rows
        if value is not None
    ]


def _no_findings(subject: Subject) -> Group:
    """highdicom refuses a report without a group, and OHIF one without coordinates."""
    whole_frame = 0, 0, subject.header.Columns, subject.header.Rows
    # A stenosis that a setting left out is still a finding.
    hidden = bool(subject.analysis.hidden_stenoses)
    summary = codes.WITH_FINDINGS if hidden else codes.WITHOUT_FINDINGS
    return _group(
        subject,
        (wording.headline(subject.analysis), uid.generate_uid(None)),
        subject.analysis.key_index or 0,
        closed(box_outline(whole_frame)),
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(codes.SUMMARY, summary)],
    )


def _group(
    subject: Subject,
    tracking: tuple[str, str],
    frame_index: int,
    points: Sequence[Point],
    **content: Any,
) -> Group:
    header, frame_number = subject.header, subject.frame_number(frame_index)
    image = hd.sr.SourceImageForRegion(
        header.SOPClassUID,
        header.SOPInstanceUID,
        [frame_number] if frame_number else None,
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
