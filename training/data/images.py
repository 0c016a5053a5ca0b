"""The frames that labels are drawn on: pictures, DICOM files and clips, as `analyze` reads them."""

from functools import lru_cache
from pathlib import Path

from dicom_node.reading.source import Source, is_picture, open_source
from engine.findings.run import Frame
from engine.pictures import picture_shape, read_image
from training.data.raster import Shape

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
RUN_SUFFIXES = (".dcm", ".dicom", ".ima", ".avi", ".mp4")


def is_still(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def is_image(path: Path) -> bool:
    if is_still(path) or path.suffix.lower() in RUN_SUFFIXES:
        return True
    try:
        # DICOM files often have no extension, or a UID for a name.
        return (not path.suffix or path.suffix[1:].isdigit()) and not is_picture(path)
    except (OSError, ValueError):
        return False


def image_shape(path: Path) -> Shape:
    if not path.is_file():
        raise ValueError("the image is missing")
    if is_still(path):
        return picture_shape(path)
    source = _opened(path)
    if source.header is not None:
        return int(source.header.Rows), int(source.header.Columns)
    rows, columns = source.run.frames[0].shape
    return rows, columns


def check_frame(path: Path, frame_index: int | None) -> None:
    count = 1 if is_still(path) else len(_opened(path).run.frames)
    if frame_index is None and count > 1:
        raise ValueError(
            f"the file has {count} frames, and the label does not say which it is on; "
            f"for the first, call the image {path.stem}_frame1"
        )
    if not 0 <= (frame_index or 0) < count:
        raise ValueError(f"there is no frame {(frame_index or 0) + 1}: the file has {count}")


def read_frame(path: Path, frame_index: int | None) -> Frame:
    return read_image(path) if is_still(path) else _opened(path).run.frames[frame_index or 0]


def patient_of(path: Path) -> str | None:
    header = None if is_still(path) else _opened(path).header
    return None if header is None else str(header.get("PatientID") or "") or None


def _opened(path: Path) -> Source:
    return _open(path, path.stat().st_ctime_ns)


@lru_cache(4)
def _open(path: Path, changed_ns: int) -> Source:
    """The labelled frames of a run come one after another."""
    return open_source(path)
