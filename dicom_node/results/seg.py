"""The Segmentation: each lesion's region and, where it was measured, its lumen.

Every mask is stored twice, on its frame of the run and on that frame's key image. OHIF seeks the
referenced instance, but if that has not loaded yet it takes the first run of the first referenced
series, which is wrong when runs share a series. The key images' own series is listed
first, so either way the mask lands on the right picture.
"""

import copy
import gc
from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid

from dicom_node.reading.support import PRODUCT
from dicom_node.results import codes
from dicom_node.results.inherited import ALWAYS_COPIED
from dicom_node.results.instance import (
    Subject,
    instance_reference,
    item,
    model_name,
    product_version,
    reference_to,
    spacing,
    stamp,
)
from dicom_node.results.kinds import Reference
from dicom_node.results.style import LUMEN, REGION, Colour
from engine.findings import Lesion
from engine.findings.shapes import fill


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


def segmentation(subject: Subject, key_images: Sequence[Reference]) -> Dataset:
    """`key_images` are those of the analysis's `frame_indices`."""
    header = subject.header
    rows, columns = header.Rows, header.Columns
    descriptions: list[hd.seg.SegmentDescription] = []
    masks, frame_indices = [], []
    for lesion in subject.analysis.lesions:
        parts = {"": lesion.region}
        if lesion.measurement:
            parts["lumen"] = lesion.measurement.lumen
        for part, outline in parts.items():
            masks.append(fill(outline, rows, columns))
            frame_indices.append(lesion.frame_index)
            descriptions.append(_description(subject, lesion, part, len(masks)))
    # Orthanc cannot serve binary frames that do not start on a byte.
    binary = rows * columns % 8 == 0
    seg = hd.seg.Segmentation(
        source_images=[_stand_in(header)],
        pixel_array=np.moveaxis(np.stack(masks), 0, -1)[None],
        segmentation_type="BINARY" if binary else "FRACTIONAL",
        segment_descriptions=descriptions,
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
        content_description="Lesions: unverified research result",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        omit_empty_frames=False,
    )
    stamp(seg, subject, "seg")
    _point_at_sources(seg, subject, frame_indices, key_images)
    seg.PatientOrientation = None
    seg.LossyImageCompression = "01" if header.get("LossyImageCompression") == "01" else "00"
    # OHIF fails without these two, which the standard allows only with a frame of reference.
    shared = seg.SharedFunctionalGroupsSequence[0]
    shared.PixelMeasuresSequence = [item(SliceThickness=1)]
    if calibration := subject.analysis.calibration:
        shared.PixelMeasuresSequence[0].PixelSpacing = spacing(calibration)
    shared.PlaneOrientationSequence = [item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])]
    return seg


def _description(
    subject: Subject, lesion: Lesion, part: str, segment_number: int
) -> hd.seg.SegmentDescription:
    name, tracking_uid = subject.tracking(lesion, part)
    colour: Colour = LUMEN if part else REGION
    return hd.seg.SegmentDescription(
        segment_number=segment_number,
        segment_label=name,
        segmented_property_category=codes.ANATOMICAL_STRUCTURE
        if part
        else codes.ABNORMAL_STRUCTURE,
        segmented_property_type=codes.LUMEN if part else codes.FINDINGS[lesion.kind],
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=PRODUCT, family=codes.ARTIFICIAL_INTELLIGENCE, version=model_name(subject.analysis)
        ),
        tracking_id=name,
        tracking_uid=tracking_uid,
        anatomic_regions=[codes.site(lesion)],
        display_color=hd.color.CIELabColor.from_rgb(*colour),
    )


def _stand_in(header: Dataset) -> Dataset:
    """highdicom takes only one single-frame source when there is no frame of reference."""
    return item(
        **dict.fromkeys(ALWAYS_COPIED) | {"StudyInstanceUID": header.StudyInstanceUID},
        SeriesInstanceUID=header.SeriesInstanceUID,
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        SOPInstanceUID=header.SOPInstanceUID,
        Rows=header.Rows,
        Columns=header.Columns,
        PixelSpacing=[1, 1],
    )


def _point_at_sources(
    seg: Dataset, subject: Subject, frame_indices: Sequence[int], key_images: Sequence[Reference]
) -> None:
    """`frame_indices` says which frame of the run each segment lies on."""
    header = subject.header
    key_image_of = dict(zip(subject.analysis.frame_indices, key_images, strict=True))
    references = [
        *(subject.image_reference(index) for index in frame_indices),
        *(instance_reference(key_image_of[index]) for index in frame_indices),
    ]
    # highdicom's frames share their items, so each is copied on its own.
    frames = [copy.deepcopy(frame) for frame in 2 * list(seg.PerFrameFunctionalGroupsSequence)]
    for frame, reference in zip(frames, references, strict=True):
        frame.DerivationImageSequence[0].SourceImageSequence[0].update(reference)
    seg.PerFrameFunctionalGroupsSequence = frames
    seg.NumberOfFrames = len(frames)
    frame_bytes = header.Rows * header.Columns * seg.BitsAllocated // 8
    seg.PixelData = 2 * seg.PixelData[: len(frame_indices) * frame_bytes]
    run = subject.image_reference()
    if numbers := sorted(filter(None, map(subject.frame_number, key_image_of))):
        run.ReferencedFrameNumber = numbers
    seg.SourceImageSequence = [run, *map(instance_reference, key_images)]
    seg.ReferencedSeriesSequence = [
        item(
            SeriesInstanceUID=images[0].series_instance_uid,
            ReferencedInstanceSequence=[instance_reference(image) for image in images],
        )
        for images in (key_images, [reference_to(header)])
    ]
