"""Opens a file as a run whose frames are decoded when they are asked for."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from dicom_node.reading import geometry, shutters
from dicom_node.reading.content import Blob, Plain
from dicom_node.reading.grey import grey_table
from dicom_node.reading.header import DicomFile, dicom_start, open_dicom
from dicom_node.reading.pixels import NativePixels, locate_pixels, sampled
from engine import clips, pictures
from engine.errors import UnreadableError
from engine.findings.run import Frame, LazyFrames, Run

KINDS_OF_FILE = "DICOM, PNG, JPEG, TIFF, BMP, AVI or MP4"

Pictures = tuple[Path, ...]
"""The frames of one run, in order."""


@dataclass(frozen=True)
class Source:
    run: Run
    header: Dataset | None = None
    """Absent for pictures and clips."""
    hidden: NDArray[np.bool_] | None = None
    """The pixels behind shutters."""


def is_picture(blob: Blob) -> bool:
    """Whether it is a picture or a clip, judged by content, since names mislead."""
    opening = Plain(blob, 0).read(0, 132)
    # A DICOM preamble may itself be a TIFF header.
    if dicom_start(opening) is not None:
        return False
    if pictures.is_picture(opening) or clips.is_clip(opening):
        return True
    raise UnreadableError(f"not a {KINDS_OF_FILE} file" if opening else "the file is empty")


def open_source(blob: Blob) -> Source:
    """Refuses what is too large or inconsistent without decoding any frame."""
    return picture_source(blob) if is_picture(blob) else dicom_source(open_dicom(blob))


def picture_source(blob: Blob | Pictures) -> Source:
    assert not isinstance(blob, bytes)
    if isinstance(blob, Path) and clips.is_clip(Plain(blob, 0).read(0, 12)):
        return Source(clips.read_clip(blob))
    return Source(Run(pictures.picture_frames([blob] if isinstance(blob, Path) else blob)))


def dicom_source(file: DicomFile) -> Source:
    header = file.header
    pixels = locate_pixels(file)
    count, (rows, columns, _) = pixels.layout.frame_count, pixels.layout.shape
    aspect = geometry.pixel_aspect(header)
    hidden = shutters.hidden_area(header, rows, columns, aspect)

    def probe() -> np.ndarray:
        step = max(min(rows, columns) // 256, 1)
        frames = [pixels.stored(index)[::step, ::step] for index in sampled(count)]
        return np.stack(frames) % np.int32(1 << 8 * pixels.layout.sample_bytes)

    @cache
    def table() -> NDArray[np.float32]:
        verbatim = isinstance(pixels, NativePixels) or pixels.codec == "rle"
        return grey_table(header, pixels.layout, probe, verbatim=verbatim)

    def decode(index: int) -> Frame:
        stored = pixels.stored(index)
        if stored.dtype == np.uint8:
            frame = np.asarray(cv2.LUT(np.ascontiguousarray(stored), table()[:256]), np.float32)
        else:
            frame = table().take(stored, mode="wrap")
        if hidden is not None:
            shutters.blank(frame, hidden)
        return frame

    run = Run(
        LazyFrames(count, decode),
        frame_ms=geometry.frame_ms(header),
        r_waves=geometry.r_waves(header, count),
        calibration=geometry.calibration(header),
        pixel_aspect=aspect,
    )
    return Source(run, header, hidden)
