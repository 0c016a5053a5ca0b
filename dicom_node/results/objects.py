"""Makes the DICOM result objects of an analysed run."""

from collections.abc import Collection, Iterator, Sequence

from pydicom import Dataset

from dicom_node.results import captures
from dicom_node.results.canvas import Pixels
from dicom_node.results.instance import Subject
from dicom_node.results.kinds import Kind, Reference
from dicom_node.results.presentation import can_present, presentation_state
from dicom_node.results.seg import segmentation
from dicom_node.results.sr import report


def result_objects(
    subject: Subject,
    grey: Pixels,
    page: Pixels,
    kinds: Collection[Kind],
    predecessors: Sequence[Reference],
) -> Iterator[tuple[Kind, Dataset]]:
    """In sending order. With no lesion there is nothing to outline: only reports are made."""
    found = bool(subject.analysis.lesions)
    if found and ("seg" in kinds or "key_image" in kinds):
        key_image = captures.key_image(subject, grey)
        yield "key_image", key_image
        if "seg" in kinds:
            yield "seg", segmentation(subject, key_image)
    if "sr" in kinds:
        yield "sr", report(subject, "sr", predecessors)
    if "sr_3d" in kinds:
        yield "sr_3d", report(subject, "sr_3d", predecessors)
    if "picture" in kinds:
        yield "picture", captures.picture(subject, page)
    if found and "presentation" in kinds and can_present(subject.header):
        yield "presentation", presentation_state(subject)
