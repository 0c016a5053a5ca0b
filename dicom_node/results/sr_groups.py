"""The measurement groups of the Structured Report: a lesion's box, figures, MLD line and lumen."""

import copy
from collections.abc import Sequence
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid

from dicom_node.results import codes
from dicom_node.results.instance import Subject, ascii_text
from engine.findings import Analysis, Lesion, Point, wording
from engine.findings.shapes import box_outline, closed

Code = hd.sr.CodedConcept
Group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations


def lesion_groups(subject: Subject, lesion: Lesion, comments: Sequence[str] = ()) -> list[Group]:
    def group(part: str, points: Sequence[Point], **content: Any) -> Group:
        tracking = subject.tracking(lesion, part)
        return _group(subject, tracking, lesion.frame_index, points, **content)

    box = group(
        "",
        closed(box_outline(lesion.box)),
        finding_type=codes.finding(subject.analysis, lesion),
        finding_sites=[hd.sr.FindingSite(codes.site(lesion))],
        measurements=_measurements(subject.analysis, lesion),
    )
    notes = box[0].ContentSequence
    if first_figure := next((line for line in notes if line.ValueType == "NUM"), None):
        # Loading a report for editing, OHIF drops a group whose first figure has no coordinates.
        source = copy.deepcopy(next(line for line in notes if line.ValueType == "SCOORD"))
        source.RelationshipType = "INFERRED FROM"
        source.ConceptNameCodeSequence = [codes.SOURCE_OF_MEASUREMENT]
        first_figure.ContentSequence = hd.sr.ContentSequence([source])
    if lesion.site:
        notes.append(text(lesion.site, codes.SITE_WORDS))
    if lesion.segments:
        notes.append(text(" or ".join(lesion.segments), codes.SYNTAX_SEGMENT))
    notes.extend(map(text, comments))
    if provenance := wording.provenance(subject.analysis, lesion):
        notes.append(text(provenance))
    if not (measured := lesion.measurement):
        notes.append(text(f"Not measured: {wording.why_not_measured(lesion)}"))
        # As the only number beside a box, a certainty would be read as a DS.
        if wording.certainty(subject.analysis, lesion) is not None:
            notes.append(text(f"Certainty of finding: {lesion.score:.2f} of 1"))
        return [box]
    notes.append(text(f"Method: {wording.METHODS[measured.method]}"))
    return [
        box,
        group("MLD", measured.mld_line, finding_type=codes.MLD_SITE),
        group("lumen", closed(measured.lumen), finding_type=codes.LUMEN),
    ]


def _measurements(analysis: Analysis, lesion: Lesion) -> list[hd.sr.Measurement]:
    def length(px: float | None) -> tuple[float | None, Code]:
        return (
            (analysis.to_mm(px), codes.MM)
            if analysis.calibration and px is not None
            else (px, codes.PIXELS)
        )

    rows: list[tuple[Code, float | None, Code, Code | None, Code | None]] = []
    if measured := lesion.measurement:
        reference = length(measured.reference_px)
        area = measured.area_stenosis_percent
        by_density = measured.densitometric_area_stenosis_percent
        low, high = lesion.ds_interval or (None, None)
        certainty = wording.certainty(analysis, lesion)
        rows += [
            (codes.DS, measured.ds_percent, codes.PERCENT, None, None),
            (codes.MLD, *length(measured.mld_px), codes.MINIMUM, None),
            (codes.REFERENCE_DIAMETER, *reference, codes.RECONSTRUCTED, codes.FITTED_REFERENCE),
            (codes.LESION_LENGTH, *length(measured.length_px), None, None),
            (codes.AREA_STENOSIS, area, codes.PERCENT, None, codes.CIRCULAR_METHOD),
            (codes.DENSITOMETRIC_AREA, by_density, codes.PERCENT, None, codes.DENSITOMETRIC_METHOD),
            (codes.PROXIMAL_REFERENCE, *length(measured.proximal_reference_px), None, None),
            (codes.DISTAL_REFERENCE, *length(measured.distal_reference_px), None, None),
            (codes.DS_LOW, low, codes.PERCENT, None, None),
            (codes.DS_HIGH, high, codes.PERCENT, None, None),
            (codes.DS_SPREAD, lesion.ds_spread, codes.PERCENT, None, None),
            (codes.CERTAINTY, certainty and round(100 * certainty, 1), codes.PERCENT, None, None),
        ]
    return [
        hd.sr.Measurement(name, value, in_unit, derivation=derivation, method=method)
        for name, value, in_unit, derivation, method in rows
        if value is not None
    ]


def no_findings(subject: Subject, label: str, hidden: bool, failed: bool = False) -> Group:
    """highdicom refuses a report without a group, and OHIF one without coordinates.

    A stenosis that a setting has `hidden` is still a finding.
    """
    whole_frame = 0, 0, subject.header.Columns, subject.header.Rows
    summary = codes.SUMMARIES[failed, hidden]
    return _group(
        subject,
        (label, uid.generate_uid(None)),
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


def text(words: str, name: Code = codes.COMMENT) -> Dataset:
    return hd.sr.TextContentItem(name, ascii_text(words), "CONTAINS")


def container(name: Code, lines: Sequence[Any]) -> Dataset:
    container = hd.sr.ContainerContentItem(name, False, relationship_type="CONTAINS")
    container.ContentSequence = hd.sr.ContentSequence(lines)
    return container
