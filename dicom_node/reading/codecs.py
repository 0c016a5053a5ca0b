"""Decodes one compressed frame, after checking the size that its own header claims."""

import struct
from functools import partial

import imagecodecs
import numpy as np

from dicom_node.reading.support import Codec
from engine.errors import UnreadableError

JPEG_START = b"\xff\xd8\xff"
JPEG_2000_START = b"\xff\x4f\xff\x51"
JP2_START = b"\x00\x00\x00\x0cjP"
FRAME_STARTS = (JPEG_START, JPEG_2000_START, JP2_START)
END_OF_IMAGE = b"\xff\xd9"
FILLER = b"\x55" * 256
SIZE_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}

Shape = tuple[int, int, int]
"""Rows, columns and samples."""


def check_shape(data: bytes, codec: Codec, shape: Shape) -> None:
    if codec == "rle":
        return
    try:
        found = _jpeg_2000_shape(data) if codec == "jpeg-2000" else _jpeg_shape(data)
    except (ValueError, struct.error) as error:
        raise UnreadableError(
            f"the pixel data is not {codec.upper()} as the header says"
        ) from error
    if found != shape:
        raise UnreadableError(
            "the header and the pixel data disagree: rows, columns and samples are "
            f"{shape} in one and {found} in the other"
        )


def _jpeg_shape(data: bytes) -> Shape:
    at = 2
    while True:
        prefix, marker, length = struct.unpack_from(">BBH", data, at)
        if prefix != 0xFF:
            raise ValueError("no marker")
        if marker in SIZE_MARKERS:
            return struct.unpack_from(">HHB", data, at + 5)
        at += 1 if marker == 0xFF else 2 + length


def _jpeg_2000_shape(data: bytes) -> Shape:
    x1, y1, x0, y0, samples = struct.unpack_from(">4I16xH", data, data.index(JPEG_2000_START) + 8)
    return y1 - y0, x1 - x0, samples


def decode(data: bytes, codec: Codec, shape: Shape, sample_bytes: int) -> np.ndarray:
    """Rows by columns by samples, with JPEG colour left in the space it was stored in."""
    check_shape(data, codec, shape)
    rows, columns, samples = shape
    try:
        if codec == "rle":
            out = bytearray(rows * columns * samples * sample_bytes)
            raw = imagecodecs.dicomrle_decode(data, f"<u{sample_bytes}", out=out)
            planes = np.frombuffer(raw, f"<u{sample_bytes}").reshape(samples, rows, columns)
            return planes.transpose(1, 2, 0)
        if codec == "jpeg":
            pixels = _decode_jpeg(data, samples)
        elif codec == "jpeg-ls":
            pixels = imagecodecs.jpegls_decode(data)
        else:
            pixels = imagecodecs.jpeg2k_decode(data, planar=False)
        if pixels.itemsize > sample_bytes and pixels.max() > 255:
            raise UnreadableError("the header and the pixel data disagree: a frame has more bits")
        return (
            pixels.transpose(1, 2, 0)
            if pixels.shape == (3, rows, columns)
            else pixels.reshape(shape)
        )
    except UnreadableError:
        raise
    except (RuntimeError, ValueError) as error:
        raise UnreadableError(f"a {codec.upper()} frame is damaged") from error


def _decode_jpeg(data: bytes, samples: int) -> np.ndarray:
    """libjpeg fills the rest of a frame that stops early with mid-grey, and reports no error."""
    space = "RGB" if samples == 3 else None
    run = partial(imagecodecs.jpeg_decode, colorspace=space, outcolorspace=space)
    scan, end, _ = data.rpartition(END_OF_IMAGE)
    pixels = run(data)
    grey = int(pixels[-1].flat[0])
    whole = bool(end)
    if whole and grey.bit_count() == 1 and (pixels[-1] == grey).all():
        # A whole frame ignores bytes added to its end. Any marker may follow fill bytes of FF.
        whole = np.array_equal(run(scan.rstrip(b"\xff") + FILLER + end), pixels)
    if not whole:
        raise UnreadableError("a compressed frame is cut short")
    return pixels
