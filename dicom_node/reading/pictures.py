"""PNG, JPEG and TIFF files. The pages of a TIFF are the frames of a run."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dicom_node.reading.grey import used_range
from dicom_node.reading.support import MAX_SIDE_PX, UnreadableError, check_size
from engine.run import Frame

SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# check_size refuses far smaller images than those that Pillow warns about.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            yield Image.open(file, formats=("PNG", "JPEG", "TIFF"))
        except Image.DecompressionBombError as error:
            raise UnreadableError(
                f"the image is too large: the limit is {MAX_SIDE_PX} px a side"
            ) from error
        except (OSError, SyntaxError, ValueError, EOFError, TypeError) as error:
            raise UnreadableError("the image file is damaged or cut short") from error


def picture_frames(path: Path) -> tuple[int, Callable[[int], Frame]]:
    """The number of frames, and a function that decodes one."""
    with _opened(path) as image:
        size = image.size
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        check_size(image.height, image.width, count)

    def stored(index: int) -> np.ndarray:
        with _opened(path) as image:
            image.seek(index)
            if image.size != size:
                raise UnreadableError("the pages of the TIFF file differ in size")
            upright = ImageOps.exif_transpose(image)
            deep = upright.mode.startswith(("I", "F"))
            return np.nan_to_num(np.asarray(upright if deep else upright.convert("L")))

    @cache
    def deep_range() -> tuple[float, float]:
        sample = np.stack([stored(index) for index in {0, count // 2, count - 1}])
        if sample.dtype.kind == "u":
            return used_range(sample, 0, 65535)
        return min(float(sample.min()), 0), max(float(sample.max()), 1)

    def decode(index: int) -> Frame:
        values = stored(index)
        black, white = (0, 255) if values.dtype == np.uint8 else deep_range()
        return np.clip((values.astype(np.float32) - black) / (white - black), 0, 1)

    return count, decode
