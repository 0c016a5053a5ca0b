"""The Structured Report of a run or a study, TID 1500. docs/conformance.md shows its tree."""

from collections.abc import Mapping, Sequence
from typing import Literal

import highdicom as hd
from pydicom import Dataset, uid

from dicom_node.reading.geometry import states_isocentre
from dicom_node.reading.support import PRODUCT
from dicom_node.results import codes
from dicom_node.results.instance import (
    DEVICE_UID,
    Subject,
    in_study,
    item,
    model_name,
    new_instance,
    product_version,
    reference_to,
)
from dicom_node.results.kinds import Reference
from dicom_node.results.sr_groups import Group, container, lesion_groups, no_findings, text
from dicom_node.results.verification import observer_name, verify
from engine.findings import study_wording, wording
from engine.findings.study import Study

SOP_CLASSES = {"sr": uid.ComprehensiveSRStorage, "sr_3d": uid.Comprehensive3DSRStorage}
ReportKind = Literal["sr", "sr_3d"]


def run_report(subject: Subject, kind: ReportKind, predecessors: Sequence[Reference]) -> Dataset:
    analysis = subject.analysis
    groups = [group for lesion in analysis.lesions for group in lesion_groups(subject, lesion)]
    statements = [
        wording.headline(analysis) if groups else wording.caveat(analysis),
        wording.calibration_text(analysis.calibration),
        wording.threshold_text(analysis),
    ]
    if not groups:
        groups = [no_findings(subject, wording.headline(analysis), bool(analysis.hidden_stenoses))]
    return _document([subject], kind, groups, statements, predecessors)


def study_report(
    study: Study,
    subjects: Mapping[str, Subject],
    kind: ReportKind,
    predecessors: Sequence[Reference],
) -> Dataset:
    """`subjects` are the analysed runs that are still at hand. The others appear in words only."""
    groups = []
    for lesion in study.lesions:
        for seen in sorted(lesion.sightings, key=lambda x: x is not lesion.lead):
            if subject := subjects.get(seen.run.view.id):
                shown = next(x for x in subject.analysis.lesions if x.id == seen.lesion.id)
                label = study_wording.run_label(study, seen.run, shown.frame_index)
                role = "Leading view" if seen is lesion.lead else "Further view"
                # OHIF labels a box that was loaded for editing with its first comment.
                name = f"Lesion {lesion.number}, {study_wording.verdict(shown)}"
                groups += lesion_groups(subject, shown, [f"{name}. {role}: {label}"])
    if not groups:
        hidden = any(run.analysis.lesions or run.analysis.hidden_stenoses for run in study.runs)
        first, label = next(iter(subjects.values())), study_wording.headline(study)
        groups = [no_findings(first, label, hidden, bool(study.failed))]
    statements = study_wording.statements(study)
    return _document(list(subjects.values()), kind, groups, statements, predecessors)


def _document(
    subjects: Sequence[Subject],
    kind: ReportKind,
    groups: Sequence[Group],
    statements: Sequence[str | None],
    predecessors: Sequence[Reference],
) -> Dataset:
    latest = subjects[-1]
    document = new_instance(latest, kind, SOP_CLASSES[kind], "SR")
    document.CompletionFlag = "COMPLETE"
    document.VerificationFlag = "UNVERIFIED"
    document.PreliminaryFlag = "PRELIMINARY"
    if latest.signature:
        verify(document, latest, latest.signature)
    person = observer_name(document, latest.signature) if latest.signature else None
    document.update(_measurements(subjects, groups, person))
    lines = [text(words) for words in (latest.notice, *statements) if words]
    document.ContentSequence.append(container(codes.EVALUATIONS, lines))
    for subject in subjects:
        document.ContentSequence.extend(_calibration(subject))
    document.ReferencedPerformedProcedureStepSequence = []
    document.PerformedProcedureCodeSequence = []
    runs = [reference_to(subject.header) for subject in subjects]
    document.CurrentRequestedProcedureEvidenceSequence = in_study(document, runs)
    document.CodingSchemeIdentificationSequence = [
        item(CodingSchemeDesignator=codes.PRIVATE_SCHEME, CodingSchemeName=f"{PRODUCT}'s own codes")
    ]
    if earlier := [p for p in predecessors if p.sop_class_uid in SOP_CLASSES.values()]:
        document.PredecessorDocumentsSequence = in_study(document, earlier)
    return document


def _measurements(
    subjects: Sequence[Subject], groups: Sequence[Group], person: str | None
) -> Dataset:
    signer = None
    if person:
        signer = hd.sr.ObserverContext(
            codes.PERSON, hd.sr.PersonObserverIdentifyingAttributes(person)
        )
    device = hd.sr.ObserverContext(
        codes.DEVICE,
        hd.sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name=PRODUCT),
    )
    root = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(signer, device),
        procedure_reported=codes.IMAGING_PROCEDURE,
        imaging_measurements=groups,
    )[0]
    models = dict.fromkeys(f"Model: {model_name(subject.analysis)}" for subject in subjects)
    algorithm = hd.sr.AlgorithmIdentification(PRODUCT, product_version(), parameters=list(models))
    for position, line in enumerate(algorithm):
        root.ContentSequence[-1].ContentSequence.insert(position, line)
    return root


def _calibration(subject: Subject) -> list[Dataset]:
    if not (calibration := subject.analysis.calibration):
        return []
    method = codes.CALIBRATIONS[calibration.method]
    if calibration.method == "isocentre" and states_isocentre(subject.header):
        method = codes.AT_ISOCENTRE
    lines: list[Dataset] = [hd.sr.CodeContentItem(codes.CALIBRATION_METHOD, method, "CONTAINS")]
    if calibration.method == "catheter":
        lines.append(hd.sr.CodeContentItem(codes.CALIBRATION_OBJECT, codes.CATHETER, "CONTAINS"))
    if calibration.object_mm:
        lines += hd.sr.Measurement(codes.OBJECT_SIZE, round(calibration.object_mm, 3), codes.MM)
    lines += [
        *hd.sr.Measurement(codes.HORIZONTAL_SPACING, calibration.column_mm, codes.MM_PER_PIXEL),
        *hd.sr.Measurement(codes.VERTICAL_SPACING, calibration.row_mm, codes.MM_PER_PIXEL),
        *([text(f"Of {subject.name}")] if subject.name else []),
    ]
    return [container(codes.CALIBRATION, lines)]
