"""The Segmentation: each lesion's region and, where it was measured, its lumen.

Every mask is stored twice, on the run's key frame and on the key image. OHIF looks for the
referenced instance, but if that has not loaded yet it takes the first run of the first referenced
series, which is wrong when runs share a series. The key image is alone in its series and is listed
first, so either way the mask lands on the right picture.
"""

import copy
import gc
from functools import cache

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid

from dicom_node.reading.support import PRODUCT
from dicom_node.results import codes
from dicom_node.results.instance import (
    ALWAYS_COPIED,
    Subject,
    instance_reference,
    item,
    model_name,
    product_version,
    reference_to,
    spacing,
    stamp,
)
from dicom_node.results.shapes import fill
from dicom_node.results.style import LUMEN, REGION, Colour
from engine.findings import Lesion


@cache
def load_standard() -> None:
    """Has highdicom read its tables of the standard. A worker may do so before its first run.

    They are half a million objects that live for good, so the collector is kept off them.
    """
    gc.disable()
    try:
        hd.SOPClass("1", "1", 1, "1", uid.SegmentationStorage, 1, "SEG")
        gc.freeze()
    finally:
        gc.enable()


def segmentation(subject: Subject, key_image: Dataset) -> Dataset:
    load_standard()
    header = subject.header
    rows, columns = header.Rows, header.Columns
    descriptions: list[hd.seg.SegmentDescription] = []
    masks = []
    for lesion_number, lesion in enumerate(subject.analysis.lesions, 1):
        parts = {"": lesion.region}
        if lesion.measurement:
            parts["lumen"] = lesion.measurement.lumen
        for part, outline in parts.items():
            masks.append(fill(outline, rows, columns))
            descriptions.append(_description(subject, lesion, lesion_number, part, len(masks)))
    # Orthanc cannot serve binary frames that do not start on a byte.
    binary = rows * columns % 8 == 0
    seg = hd.seg.Segmentation(
        source_images=[_stand_in(header)],
        pixel_array=np.moveaxis(np.stack(masks), 0, -1)[None],
        segmentation_type="BINARY" if binary else "FRACTIONAL",
        segment_descriptions=descriptions,
        series_instance_uid=key_image.SeriesInstanceUID,
        series_number=1,
        sop_instance_uid=key_image.SOPInstanceUID,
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
    _point_at_sources(seg, subject, key_image)
    seg.PatientOrientation = None
    seg.LossyImageCompression = key_image.get("LossyImageCompression", "00")
    # OHIF fails without these two, which the standard allows only with a frame of reference.
    shared = seg.SharedFunctionalGroupsSequence[0]
    shared.PixelMeasuresSequence = [item(SliceThickness=1)]
    if calibration := subject.analysis.calibration:
        shared.PixelMeasuresSequence[0].PixelSpacing = spacing(calibration)
    shared.PlaneOrientationSequence = [item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])]
    return seg


def _description(
    subject: Subject, lesion: Lesion, lesion_number: int, part: str, segment_number: int
) -> hd.seg.SegmentDescription:
    name, tracking_uid = subject.tracking(lesion_number, part)
    colour: Colour = LUMEN if part else REGION
    return hd.seg.SegmentDescription(
        segment_number=segment_number,
        segment_label=name,
        segmented_property_category=codes.ANATOMICAL_STRUCTURE
        if part
        else codes.ABNORMAL_STRUCTURE,
        segmented_property_type=codes.LUMEN if part else codes.STENOSIS,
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


def _point_at_sources(seg: Dataset, subject: Subject, key_image: Dataset) -> None:
    header = subject.header
    on_run = list(seg.PerFrameFunctionalGroupsSequence)
    on_key_image = copy.deepcopy(on_run)
    references = subject.image_reference(), instance_reference(reference_to(key_image))
    for frames, reference in zip((on_run, on_key_image), references, strict=True):
        for frame in frames:
            frame.DerivationImageSequence[0].SourceImageSequence[0].update(reference)
    seg.PerFrameFunctionalGroupsSequence = on_run + on_key_image
    seg.NumberOfFrames = 2 * len(on_run)
    frame_bytes = header.Rows * header.Columns * seg.BitsAllocated // 8
    seg.PixelData = 2 * seg.PixelData[: len(on_run) * frame_bytes]
    seg.SourceImageSequence = references
    seg.ReferencedSeriesSequence = [
        item(
            SeriesInstanceUID=image.SeriesInstanceUID,
            ReferencedInstanceSequence=[instance_reference(reference_to(image))],
        )
        for image in (key_image, header)
    ]
