"""PNG, JPEG, TIFF and BMP files. The pages of a TIFF, or several files, are the frames of a run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps
from PIL.ExifTags import Base

from engine.arrays import grey_range, to_grey
from engine.errors import MAX_SIDE_PX, UnreadableError, check_size
from engine.findings.run import Frame, LazyFrames

SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
REDUCED_RESOLUTION = 1
SEPARATE_PLANES = 2


def is_picture(opening: bytes) -> bool:
    # Two letters alone would take many a text file for a bitmap.
    return opening.startswith(SIGNATURES) or (opening[:2] == b"BM" and opening[15:18] == bytes(3))


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    with path.open("rb") as file:
        try:
            yield Image.open(file, formats=("PNG", "JPEG", "TIFF", "BMP"))
        except Image.DecompressionBombError as error:
            raise UnreadableError(
                f"the image is too large: the limit is {MAX_SIDE_PX} px a side"
            ) from error
        except UnreadableError:
            raise
        except (OSError, SyntaxError, ValueError, EOFError, TypeError) as error:
            raise UnreadableError(
                "the image file is damaged, cut short, or has pixels of an unsupported type"
            ) from error


def read_image(path: Path) -> Frame:
    """A picture's first frame, of any size, exactly as `analyze` would see it."""
    return picture_frames([path], within_limits=False)[0]


def picture_shape(path: Path) -> tuple[int, int]:
    """Its rows and columns once it is upright, without decoding it."""
    with _opened(path) as image:
        # Pillow reports a TIFF's size as turned already.
        turned = image.format != "TIFF" and image.getexif().get(Base.Orientation) in (5, 6, 7, 8)
        return image.size if turned else (image.height, image.width)


def picture_frames(paths: Sequence[Path], within_limits: bool = True) -> LazyFrames:
    pages: list[tuple[Path, int]] = []
    for path in paths:
        with _opened(path) as image:
            if not pages:
                # Pillow turns such values round only in images of up to 8 bits.
                zero_is_white = _tiff_tag(image, Base.PhotometricInterpretation) == 0
                size = image.size
            stated = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
            if within_limits:
                check_size(image.height, image.width, max(len(pages) + stated, len(paths)))
            pages += [(path, n) for n in range(stated) if not (n and _is_preview(image, n))]
    count = len(pages)

    def stored(index: int) -> np.ndarray:
        path, page = pages[index]
        with _opened(path) as image:
            image.seek(page)
            if image.size != size:
                raise UnreadableError("the frames of the run differ in size")
            return _values(path, image)

    @cache
    def deep_range() -> tuple[float, float]:
        sample = np.stack([stored(index) for index in {0, count // 2, count - 1}])
        black, white = grey_range(sample)
        return (white, black) if zero_is_white else (black, white)

    def decode(index: int) -> Frame:
        values = stored(index)
        black, white = (0, 255) if values.dtype == np.uint8 else deep_range()
        return to_grey(values, black, white)

    return LazyFrames(count, decode)


def _is_preview(image: Image.Image, page: int) -> bool:
    image.seek(page)
    return bool((_tiff_tag(image, Base.NewSubfileType) or 0) & REDUCED_RESOLUTION)


def _tiff_tag(image: Image.Image, tag: Base) -> Any:
    return getattr(image, "tag_v2", {}).get(tag)


def _values(path: Path, image: ImageFile.ImageFile) -> np.ndarray:
    stated_bits = _tiff_tag(image, Base.BitsPerSample) or image.tile[0].args
    deep_colour = image.mode.startswith("RGB") and "16" in str(stated_bits)
    upright = ImageOps.exif_transpose(image)
    if deep_colour:
        return _deep_colour_as_grey(path, image)
    deep = upright.mode.startswith(("I", "F"))
    return np.nan_to_num(np.asarray(upright if deep else upright.convert("L")))


def _deep_colour_as_grey(path: Path, image: Image.Image) -> np.ndarray:
    """Pillow keeps only the upper 8 bits, which leaves 12-bit data with 16 greys."""
    # Both libraries scramble these without an error.
    if _tiff_tag(image, Base.PlanarConfiguration) == SEPARATE_PLANES:
        raise UnreadableError("16-bit colour in separate planes is not supported: save it as grey")
    page = image.tell(), image.tell() + 1
    _, decoded = cv2.imdecodemulti(np.memmap(path, mode="r"), cv2.IMREAD_ANYDEPTH, range=page)
    if not decoded:
        raise UnreadableError("the image's 16-bit colour cannot be decoded: save it as grey")
    return decoded[0]
