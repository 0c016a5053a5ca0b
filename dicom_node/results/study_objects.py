"""Makes the DICOM result objects of a study, which add at most six series however often."""

import hashlib
import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset, uid

from dicom_node.results import captures
from dicom_node.results.files import ResultObject, save_all
from dicom_node.results.grid import Grid, common_grid
from dicom_node.results.instance import (
    Subject,
    ascii_text,
    code_item,
    derived_uid,
    in_study,
    instance_reference,
    new_instance,
    reference_to,
    run_number,
    spacing,
)
from dicom_node.results.kinds import Reference, StudyKind
from dicom_node.results.outcome import StudyOutcome
from dicom_node.results.presentation import can_present, presentation_state
from dicom_node.results.report.pdf import first_page, report_pdf
from dicom_node.results.seg import UNSCALED, study_segmentation
from dicom_node.results.sr import study_report
from dicom_node.results.study_series import file_in_study
from engine.findings import severity, study_wording

SUMMARY_PICTURES_FROM = 100_000
"""Their instance numbers follow those of the runs' pictures."""
REPORT_TITLE = ("126000", "DCM", "Imaging Measurement Report")


def write_study(
    outcome: StudyOutcome,
    folder: Path,
    kinds: Collection[StudyKind],
    version: int = 1,
    predecessors: Sequence[Reference] = (),
) -> tuple[ResultObject, ...]:
    pdf = report_pdf(outcome, version)
    return save_all(_objects(outcome, kinds, pdf, version, predecessors), folder)


def _objects(
    outcome: StudyOutcome,
    kinds: Collection[StudyKind],
    pdf: bytes,
    version: int,
    predecessors: Sequence[Reference],
) -> Iterator[tuple[StudyKind, Dataset]]:
    """In sending order. A study with no analysed run at hand gets none."""
    subjects = _subjects(outcome)
    if not subjects:
        return
    study, latest = outcome.study, list(subjects.values())[-1]
    diseased = [subject for subject in subjects.values() if subject.analysis.lesions]
    # Many a PACS keeps a series' first description, so it says how much it speaks for.
    found = study_wording.in_brief(study)

    def filed(kind: StudyKind, instance: Dataset, number: int) -> tuple[StudyKind, Dataset]:
        return kind, file_in_study(instance, kind, number, found)

    if diseased and ("seg" in kinds or "key_image" in kinds):
        grid = common_grid(sorted(diseased, key=lambda x: -severity(x.analysis.lesions[0])))
        images = [_key_images(outcome, subject, grid) for subject in diseased]
        yield from (("key_image", image) for of_run in images for image in of_run)
        if "seg" in kinds:
            references = ([reference_to(image) for image in of_run] for of_run in images)
            seg = study_segmentation(list(zip(diseased, references, strict=True)), grid)
            said = found if grid.calibration else f"{UNSCALED}, {found}"
            yield "seg", file_in_study(seg, "seg", version, said)
    if "sr" in kinds:
        yield filed("sr", study_report(study, subjects, "sr", predecessors), version)
    if "sr_3d" in kinds:
        yield filed("sr_3d", study_report(study, subjects, "sr_3d", predecessors), version)
    if "picture" in kinds:
        yield filed("picture", _summary(outcome, latest, pdf), SUMMARY_PICTURES_FROM + version)
    if "presentation" in kinds:
        # A PACS applies a run's latest state, which must not be the one with a rejected lesion.
        marked = (x for x in subjects.values() if x.analysis.lesions or x.analysis.overruled)
        for subject in filter(lambda x: can_present(x.header), marked):
            state = presentation_state(subject)
            state.ContentDescription = f"{subject.name}, version {version}: {subject.standing}"
            yield filed("presentation", state, version * 100_000 + run_number(subject.header))
    if "pdf" in kinds:
        yield filed("pdf", _encapsulated(subjects.values(), pdf, predecessors), version)


def _subjects(outcome: StudyOutcome) -> dict[str, Subject]:
    """Each lesion has the number and the site that the study gives it."""
    study, subjects = outcome.study, {}
    for run in study.analysed:
        source = outcome.outcomes.get(run.view.id)
        if source is None or source.header is None:
            continue
        whole = {x.lesion.id: y for y in study.lesions for x in y.sightings if x.run is run}
        lesions = tuple(
            replace(x, segments=whole[x.id].segments, artery=whole[x.id].artery)
            for x in run.analysis.lesions
        )
        numbers = {key: lesion.number for key, lesion in whole.items()}
        analysis = replace(run.analysis, lesions=lesions)
        name = study.name_of(run)
        subjects[run.view.id] = Subject(
            source.header, analysis, name, numbers, outcome.identity, study.signature
        )
    return subjects


def _key_images(outcome: StudyOutcome, subject: Subject, grid: Grid) -> list[Dataset]:
    """Each is named by its bytes, so a new version of the study adds only those that are new."""
    header = subject.header
    greys = outcome.outcomes[header.SOPInstanceUID].greys
    images = captures.key_images(subject, {i: grid.frame(subject, x) for i, x in greys.items()})
    for frame_index, image in zip(subject.analysis.frame_indices, images, strict=True):
        if grid.calibration and grid.zoom(subject) != (1, 1):
            image.PixelSpacing = spacing(grid.calibration)
            image.DerivationDescription += ", at the scale of the study's other key frames"
            image.SourceImageSequence[0].SpatialLocationsPreserved = "NO"
        file_in_study(image, "key_image", run_number(header) * 10_000 + frame_index + 1)
        del image.ContentDate, image.ContentTime, image.SOPInstanceUID
        del image.InstanceCreationDate, image.InstanceCreationTime
        image.save_as(encoded := io.BytesIO(), implicit_vr=False, little_endian=True)
        image.SOPInstanceUID = derived_uid(hashlib.sha256(encoded.getvalue()).hexdigest())
    return images


def _summary(outcome: StudyOutcome, subject: Subject, pdf: bytes) -> Dataset:
    image = captures.capture(subject, "picture", "OT", first_page(pdf))
    image.BurnedInAnnotation = "YES"
    headline = study_wording.headline(outcome.study)
    image.ImageComments = ascii_text(f"{headline}. {subject.notice}")
    return image


def _encapsulated(
    subjects: Collection[Subject], pdf: bytes, predecessors: Sequence[Reference]
) -> Dataset:
    latest = list(subjects)[-1]
    document = new_instance(latest, "pdf", uid.EncapsulatedPDFStorage, "DOC")
    document.ConversionType, document.BurnedInAnnotation = "WSD", "YES"
    document.AcquisitionDateTime = None
    document.DocumentTitle = f"Quantitative coronary analysis: {latest.standing}"
    document.ConceptNameCodeSequence = [code_item(*REPORT_TITLE)]
    document.VerificationFlag = "VERIFIED" if latest.signature else "UNVERIFIED"
    document.SourceInstanceSequence = [instance_reference(reference_to(x.header)) for x in subjects]
    if earlier := [x for x in predecessors if x.sop_class_uid == uid.EncapsulatedPDFStorage]:
        document.PredecessorDocumentsSequence = in_study(document, earlier)
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    document.EncapsulatedDocumentLength = len(pdf)
    return document
