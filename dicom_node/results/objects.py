"""Makes the DICOM result objects of an analysed run."""

from collections.abc import Collection, Iterator, Sequence

from pydicom import Dataset

from dicom_node.results import captures
from dicom_node.results.instance import Subject, reference_to, run_number
from dicom_node.results.kinds import AnyKind, Reference
from dicom_node.results.outcome import Outcome
from dicom_node.results.presentation import can_present, presentation_state
from dicom_node.results.seg import run_segmentation
from dicom_node.results.sr import run_report
from dicom_node.results.study_series import file_in_study


def result_objects(
    outcome: Outcome,
    kinds: Collection[AnyKind],
    predecessors: Sequence[Reference] = (),
    key_images: Sequence[Reference] = (),
) -> Iterator[tuple[AnyKind, Dataset]]:
    """In sending order. With no lesion there is nothing to outline: only reports are made."""
    assert outcome.header is not None
    subject = Subject(outcome.header, outcome.analysis)
    found = bool(subject.analysis.lesions)
    if found and not key_images and ("seg" in kinds or "key_image" in kinds):
        images = captures.key_images(subject, outcome.greys)
        yield from (("key_image", image) for image in images)
        key_images = [reference_to(image) for image in images]
    if found and "seg" in kinds:
        yield "seg", run_segmentation(subject, key_images)
    if "sr" in kinds:
        yield "sr", run_report(subject, "sr", predecessors)
    if "sr_3d" in kinds:
        yield "sr_3d", run_report(subject, "sr_3d", predecessors)
    if "picture" in kinds and outcome.page is not None:
        yield "picture", captures.picture(subject, outcome.page)
    if "shared_picture" in kinds and outcome.page is not None:
        picture = captures.picture(subject, outcome.page)
        yield "shared_picture", file_in_study(picture, "picture", run_number(outcome.header))
    if found and "presentation" in kinds and can_present(subject.header):
        yield "presentation", presentation_state(subject)
