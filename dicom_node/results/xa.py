"""Writes frames as an X-Ray Angiographic Image, for simulated runs."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import generate_uid
from pydicom.valuerep import format_number_as_ds

from dicom_node.reading.support import XA
from dicom_node.results.instance import item

SOURCE_TO_DETECTOR_MM = 1000
SOURCE_TO_PATIENT_MM = 750
EMPTY = (
    *("PatientBirthDate", "PatientSex", "ReferringPhysicianName", "AccessionNumber", "KVP"),
    *("PatientOrientation", "Exposure", "PositionerPrimaryAngle", "PositionerSecondaryAngle"),
)


def write_xa(
    path: Path,
    frames: NDArray[np.uint8],
    *,
    frame_ms: float = 66.7,
    spacing_mm: tuple[float, float] | None = None,
    r_waves: Sequence[int] = (),
    **attributes: object,
) -> Dataset:
    """`spacing_mm` is a pixel's height and width at the heart; `r_waves` count from 0.

    `attributes` are DICOM keywords, which add to the header or replace its values.
    """
    now = datetime.now()
    run = item(**dict.fromkeys(EMPTY))
    run.SpecificCharacterSet = "ISO_IR 192"
    run.SOPClassUID = XA
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(run, keyword, generate_uid(None))
    run.PatientName, run.PatientID = "Simulated^Run", "SIMULATED"
    run.StudyDate, run.StudyTime = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    run.StudyID, run.SeriesNumber, run.InstanceNumber = "1", 1, 1
    run.Modality, run.Manufacturer = "XA", "Simulator"
    run.ImageType = ["ORIGINAL", "PRIMARY", "SINGLE PLANE"]
    run.BodyPartExamined = "HEART"
    run.RadiationSetting, run.PixelIntensityRelationship = "GR", "DISP"
    run.WindowCenter, run.WindowWidth = 128, 256
    if len(frames) > 1:
        run.PositionerMotion = "STATIC"
        run.FrameIncrementPointer = Tag("FrameTime")
        run.FrameTime = format_number_as_ds(float(frame_ms))
    if len(r_waves):
        run.RWavePointer = [int(index) + 1 for index in r_waves]
    if spacing_mm:
        magnification = SOURCE_TO_DETECTOR_MM / SOURCE_TO_PATIENT_MM
        run.ImagerPixelSpacing = [format_number_as_ds(s * magnification) for s in spacing_mm]
        run.DistanceSourceToDetector = SOURCE_TO_DETECTOR_MM
        run.DistanceSourceToPatient = SOURCE_TO_PATIENT_MM
    pixels = frames if len(frames) > 1 else frames[0]
    run.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    run.update(item(**attributes))
    run.save_as(path, enforce_file_format=True)
    return run
