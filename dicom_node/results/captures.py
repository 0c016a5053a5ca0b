"""The two Secondary Capture images: the plain key frame, and the report picture."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from dicom_node.reading.geometry import pixel_aspect
from dicom_node.reading.views import run_label
from dicom_node.results.inherited import is_lossy
from dicom_node.results.instance import Subject, ascii_text, code_item, new_instance, spacing
from dicom_node.results.kinds import Kind
from engine.findings import wording

SOURCE_PURPOSE = ("121322", "DCM", "Source image for image processing operation")


def key_images(subject: Subject, greys: Mapping[int, NDArray[np.uint8]]) -> list[Dataset]:
    """One for each frame that a lesion is shown on, in one series."""
    images = [_key_image(subject, i, greys[i]) for i in subject.analysis.frame_indices]
    for frame_index, image in zip(subject.analysis.frame_indices, images, strict=True):
        image.SeriesInstanceUID = images[0].SeriesInstanceUID
        image.InstanceNumber = sorted(subject.analysis.frame_indices).index(frame_index) + 1
        image.SeriesDate, image.SeriesTime = images[0].SeriesDate, images[0].SeriesTime
    return images


def _key_image(subject: Subject, frame_index: int, pixels: NDArray[np.uint8]) -> Dataset:
    image = _of_frame(subject, "key_image", "XA", pixels, frame_index)
    image.DerivationDescription = f"Frame {frame_index + 1} of the source, in 8 bits"
    label = f"{run_label(subject.header, frame_index)} frame {frame_index + 1}".strip()
    image.ImageComments = f"{label}. {wording.RESEARCH_USE}"
    image.WindowCenter, image.WindowWidth = 128, 256
    if calibration := subject.analysis.calibration:
        image.PixelSpacing = spacing(calibration)
        fiducial = calibration.method == "fiducial" or calibration.object_mm
        image.PixelSpacingCalibrationType = "FIDUCIAL" if fiducial else "GEOMETRY"
        image.PixelSpacingCalibrationDescription = wording.how_calibrated(calibration)
    elif (ratio := aspect_ratio(subject.header)) != [1, 1]:
        image.PixelAspectRatio = ratio
    return image


def picture(subject: Subject, page: NDArray[np.uint8]) -> Dataset:
    image = _of_frame(subject, "picture", "OT", page, subject.analysis.key_index)
    image.ImageComments = ascii_text(
        f"{wording.headline(subject.analysis)}. {wording.RESEARCH_USE}"
    )
    return image


def aspect_ratio(header: Dataset) -> list[int]:
    height = round(1000 * pixel_aspect(header))
    return [1, 1] if height == 1000 else [height, 1000]


def _of_frame(
    subject: Subject, kind: Kind, modality: str, pixels: NDArray[np.uint8], frame_index: int | None
) -> Dataset:
    image = capture(subject, kind, modality, pixels)
    source = subject.image_reference(frame_index)
    source.PurposeOfReferenceCodeSequence = [code_item(*SOURCE_PURPOSE)]
    source.SpatialLocationsPreserved = "YES" if kind == "key_image" else "NO"
    image.SourceImageSequence = [source]
    # The picture adds no patient text, but shows whatever the frame has burned in.
    if (burned_in := subject.header.get("BurnedInAnnotation")) in ("YES", "NO"):
        image.BurnedInAnnotation = str(burned_in)
    if is_lossy(subject.header):
        image.LossyImageCompression = "01"
    return image


def capture(subject: Subject, kind: Kind, modality: str, pixels: NDArray[np.uint8]) -> Dataset:
    image = new_instance(subject, kind, uid.SecondaryCaptureImageStorage, modality)
    image.ImageType = ["DERIVED", "SECONDARY"]
    image.ConversionType = "WSD"
    image.BodyPartExamined = "HEART"
    image.PatientOrientation = None
    photometry = "RGB" if pixels.ndim == 3 else "MONOCHROME2"
    image.set_pixel_data(pixels, photometry, 8, generate_instance_uid=False)
    return image
