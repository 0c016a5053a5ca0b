"""The Segmentation: each lesion's region and, where it was measured, its lumen.

OHIF shows a SEG on one run or one series of single images, whichever it loads first of those that
the SEG refers to. So a study's masks refer to its key images alone, which share a series. A run's
masks are stored twice, on the run and on its key images, and show on the right picture either way.
"""

import gc
from collections.abc import Sequence
from dataclasses import dataclass

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid

from dicom_node.reading.support import PRODUCT
from dicom_node.results import codes
from dicom_node.results.grid import Grid, common_grid
from dicom_node.results.inherited import ALWAYS_COPIED, is_lossy
from dicom_node.results.instance import (
    Subject,
    instance_reference,
    item,
    model_name,
    product_version,
    reference_to,
    run_number,
    spacing,
    stamp,
)
from dicom_node.results.kinds import Reference
from dicom_node.results.style import LUMEN, REGION, Colour
from engine.findings import Lesion, Outline
from engine.findings.shapes import fill

NO_SCALE = ["1", "1"]
"""OHIF needs Pixel Measures, and dcmqi and highdicom refuse them without a spacing. Viewers take
their scale from the image, which then has none; this is what ITK assumes of such an image."""
UNSCALED = "no scale"
"""In the series' description, since dcmqi passes that spacing on as millimetres."""


def load_standard() -> None:
    """Has highdicom read its tables of the standard now, for a process of our own.

    They are half a million objects that live for good, so the collector is kept off them.
    """
    gc.disable()
    try:
        hd.SOPClass("1", "1", 1, "1", uid.SegmentationStorage, 1, "SEG")
        gc.freeze()
    finally:
        gc.enable()


@dataclass(frozen=True)
class _Segment:
    subject: Subject
    lesion: Lesion
    part: str
    outline: Outline
    key_image: Reference


def run_segmentation(subject: Subject, key_images: Sequence[Reference]) -> Dataset:
    """`key_images` are those of the analysis's `frame_indices`."""
    header, segments = subject.header, _segments([(subject, key_images)])
    seg = _on_key_images(segments, common_grid([subject]))
    if not subject.analysis.calibration:
        seg.SeriesDescription = f"{seg.SeriesDescription[: 62 - len(UNSCALED)]}, {UNSCALED}"
    on_run = [
        _lying_on(frame, subject.image_reference(segment.lesion.frame_index))
        for frame, segment in zip(seg.PerFrameFunctionalGroupsSequence, segments, strict=True)
    ]
    seg.PerFrameFunctionalGroupsSequence = [*on_run, *seg.PerFrameFunctionalGroupsSequence]
    seg.NumberOfFrames = 2 * len(segments)
    frame_bytes = header.Rows * header.Columns * seg.BitsAllocated // 8
    seg.PixelData = 2 * seg.PixelData[: len(segments) * frame_bytes]
    run = subject.image_reference()
    if numbers := sorted(filter(None, map(subject.frame_number, subject.analysis.frame_indices))):
        run.ReferencedFrameNumber = numbers
    seg.SourceImageSequence.insert(0, run)
    seg.ReferencedSeriesSequence.append(_series([reference_to(header)]))
    return seg


def study_segmentation(runs: Sequence[tuple[Subject, Sequence[Reference]]], grid: Grid) -> Dataset:
    """From each run with its key images, which are all on this grid."""
    return _on_key_images(_segments(runs), grid)


def _segments(runs: Sequence[tuple[Subject, Sequence[Reference]]]) -> list[_Segment]:
    """In the order of their images: OHIF drops a mask that lies on an earlier one than the last."""
    segments = [
        _Segment(
            subject, x, part, outline, images[subject.analysis.frame_indices.index(x.frame_index)]
        )
        for subject, images in runs
        for x in subject.analysis.lesions
        for part, outline in (("", x.region), ("lumen", x.measurement and x.measurement.lumen))
        if isinstance(outline, tuple)
    ]

    def place(x: _Segment) -> tuple[int, int, str]:
        return run_number(x.subject.header), x.lesion.frame_index, x.key_image.sop_instance_uid

    return sorted(segments, key=place)


def _on_key_images(segments: Sequence[_Segment], grid: Grid) -> Dataset:
    subject, rows, columns = segments[0].subject, grid.rows, grid.columns
    masks = [fill(grid.outline(x.subject, x.outline), rows, columns) for x in segments]
    # Orthanc cannot serve binary frames that do not start on a byte.
    binary = rows * columns % 8 == 0
    seg = hd.seg.Segmentation(
        source_images=[_stand_in(rows, columns)],
        pixel_array=np.moveaxis(np.stack(masks), 0, -1)[None],
        segmentation_type="BINARY" if binary else "FRACTIONAL",
        segment_descriptions=[_description(x, n) for n, x in enumerate(segments, 1)],
        series_instance_uid=uid.generate_uid(None),
        series_number=1,
        sop_instance_uid=uid.generate_uid(None),
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=product_version(),
        device_serial_number="none",
        fractional_type="OCCUPANCY",
        content_label="QCA",
        content_description=f"Lesions: {subject.standing}",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        omit_empty_frames=False,
    )
    stamp(seg, subject, "seg")
    key_images = list(dict.fromkeys(segment.key_image for segment in segments))
    frames = []
    for frame, segment in zip(seg.PerFrameFunctionalGroupsSequence, segments, strict=True):
        # dcmqi needs a position, and makes a slice of each.
        position = item(ImagePositionPatient=[0, 0, key_images.index(segment.key_image)])
        placed = _changed(frame, item(PlanePositionSequence=[position]))
        frames.append(_lying_on(placed, instance_reference(segment.key_image)))
    seg.PerFrameFunctionalGroupsSequence = frames
    seg.SourceImageSequence = [instance_reference(image) for image in key_images]
    seg.ReferencedSeriesSequence = [_series(key_images)]
    seg.PatientOrientation = None
    seg.LossyImageCompression = "01" if any(is_lossy(x.subject.header) for x in segments) else "00"
    # OHIF and dcmqi fail without these two, which the standard ties to a frame of reference.
    shared = seg.SharedFunctionalGroupsSequence[0]
    shared.PlaneOrientationSequence = [item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])]
    sides = spacing(grid.calibration) if grid.calibration else NO_SCALE
    shared.PixelMeasuresSequence = [item(SliceThickness=1, PixelSpacing=sides)]
    if not grid.calibration:
        seg.ContentDescription = (
            f"{subject.standing.capitalize()}. No scale: spacing is a placeholder"
        )
    return seg


def _lying_on(frame: Dataset, image: Dataset) -> Dataset:
    derivation = frame.DerivationImageSequence[0]
    source = _changed(derivation.SourceImageSequence[0], image)
    derivation = _changed(derivation, item(SourceImageSequence=[source]))
    return _changed(frame, item(DerivationImageSequence=[derivation]))


def _changed(dataset: Dataset, changes: Dataset) -> Dataset:
    """A shallow copy, since highdicom's frames share their items and a deep one is slow."""
    return Dataset({**dataset, **changes})


def _description(segment: _Segment, segment_number: int) -> hd.seg.SegmentDescription:
    subject, lesion, part = segment.subject, segment.lesion, segment.part
    name, tracking_uid = subject.tracking(lesion, part)
    is_by_hand = lesion.is_persons or subject.analysis.is_persons_box
    colour: Colour = LUMEN if part else REGION
    return hd.seg.SegmentDescription(
        segment_number=segment_number,
        segment_label=name,
        segmented_property_category=codes.ANATOMICAL_STRUCTURE
        if part
        else codes.ABNORMAL_STRUCTURE,
        segmented_property_type=codes.LUMEN if part else codes.finding(subject.analysis, lesion),
        algorithm_type="SEMIAUTOMATIC" if is_by_hand else "AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=PRODUCT, family=codes.ARTIFICIAL_INTELLIGENCE, version=model_name(subject.analysis)
        ),
        tracking_id=name,
        tracking_uid=tracking_uid,
        anatomic_regions=[codes.site(lesion)],
        display_color=hd.color.CIELabColor.from_rgb(*colour),
    )


def _stand_in(rows: int, columns: int) -> Dataset:
    """highdicom takes only one single-frame source when there is no frame of reference."""
    return item(
        **dict.fromkeys(ALWAYS_COPIED) | {"StudyInstanceUID": "1.2"},
        SeriesInstanceUID="1.2",
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        SOPInstanceUID="1.2",
        Rows=rows,
        Columns=columns,
        PixelSpacing=[1, 1],
    )


def _series(images: Sequence[Reference]) -> Dataset:
    return item(
        SeriesInstanceUID=images[0].series_instance_uid,
        ReferencedInstanceSequence=[instance_reference(image) for image in images],
    )
