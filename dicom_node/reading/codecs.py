"""Decodes one compressed frame, after checking the size that its own header claims.

pydicom's decoders are not used: none of its plugins reads every syntax (12-bit JPEG fails in all),
and they accept a JPEG that stops early.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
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
START_OF_SCAN, RESTART_INTERVAL, JPEG_LS_SIZE = 0xDA, 0xDD, 0xF7
SIZE_MARKERS = {*range(0xC0, 0xD0), JPEG_LS_SIZE} - {0xC4, 0xC8, 0xCC}
FILLER = b"\x55" * 256
SPARE_SCAN_BYTES = 64
"""An encoder leaves a few bytes unused at the end of a scan, and never this many."""
CUT_SHORT = "a compressed frame is cut short or damaged"

Shape = tuple[int, int, int]
"""Rows, columns and samples."""


@dataclass(frozen=True)
class Stream:
    """What a compressed frame says of itself."""

    codec: Codec
    bits: int
    scan_start: int = 0
    has_restarts: bool = False


def examine(data: bytes, stated: Codec, shape: Shape) -> Stream:
    """The frame's own codec and depth count. Its size must be the header's, as viewers use that."""
    try:
        if data.startswith(JPEG_START):
            stream, found = _jpeg_header(data)
        elif stated == "rle" and not data.startswith(FRAME_STARTS):
            return Stream("rle", 8 * (struct.unpack_from("<I", data)[0] // shape[2]))
        else:
            stream, found = _jpeg_2000_header(data)
    except (ValueError, struct.error) as error:
        raise UnreadableError("a compressed frame is damaged, or of an unknown kind") from error
    if found != shape:
        raise UnreadableError(
            "the header and the pixel data disagree: rows, columns and samples are "
            f"{shape} in one and {found} in the other"
        )
    return stream


def _jpeg_header(data: bytes) -> tuple[Stream, Shape]:
    at = 2
    segments: dict[int, int] = {}
    while START_OF_SCAN not in segments:
        prefix, marker, length = struct.unpack_from(">BBH", data, at)
        if prefix != 0xFF:
            raise ValueError("no marker")
        segments.setdefault(marker, at)
        at += 1 if marker == 0xFF else 2 + length
    (marker,) = SIZE_MARKERS & set(segments)
    bits, rows, columns, samples = struct.unpack_from(">BHHB", data, segments[marker] + 4)
    codec: Codec = "jpeg-ls" if marker == JPEG_LS_SIZE else "jpeg"
    return Stream(codec, bits, at, RESTART_INTERVAL in segments), (rows, columns, samples)


def _jpeg_2000_header(data: bytes) -> tuple[Stream, Shape]:
    at = data.index(JPEG_2000_START)
    x1, y1, x0, y0, samples, depth = struct.unpack_from(">4I16xHB", data, at + 8)
    return Stream("jpeg-2000", (depth & 0x7F) + 1, at), (y1 - y0, x1 - x0, samples)


def is_closed(data: bytes) -> bool:
    """Whether a frame has its end marker, before any padding."""
    return data.rstrip(b"\0\xff").endswith(END_OF_IMAGE)


def decode(
    data: bytes, stated: Codec, shape: Shape, sample_bytes: int, *, thorough: bool
) -> np.ndarray:
    """Rows by columns by samples, with JPEG colour left in the space it was stored in.

    Being `thorough` doubles the time that a JPEG takes.
    """
    stream = examine(data, stated, shape)
    rows, columns, samples = shape
    if stream.bits > 8 * sample_bytes:
        raise UnreadableError("the frames differ in their depth")
    try:
        if stream.codec == "rle":
            out = bytearray(rows * columns * samples * sample_bytes)
            raw = imagecodecs.dicomrle_decode(data, f"<u{sample_bytes}", out=out)
            planes = np.frombuffer(raw, f"<u{sample_bytes}").reshape(samples, rows, columns)
            return planes.transpose(1, 2, 0)
        if stream.codec == "jpeg":
            pixels = _decode_jpeg(data, stream, samples, thorough)
        elif stream.codec == "jpeg-ls":
            pixels = _decode_closed(imagecodecs.jpegls_decode, data)
        else:
            pixels = _decode_closed(partial(imagecodecs.jpeg2k_decode, planar=False), data)
        return (
            pixels.transpose(1, 2, 0)
            if pixels.shape == (3, rows, columns)
            else pixels.reshape(shape)
        )
    except UnreadableError:
        raise
    except (RuntimeError, ValueError) as error:
        raise UnreadableError(f"a {stream.codec.upper()} frame is damaged") from error


def _decode_closed(run: Callable[[bytes], np.ndarray], data: bytes) -> np.ndarray:
    """CharLS and OpenJPEG want the end marker, and notice by themselves when data is missing."""
    if is_closed(data):
        return run(data)
    try:
        return run(data + END_OF_IMAGE)
    except RuntimeError:
        # The last byte may be the one that makes a fragment's length even.
        return run(data[:-1] + END_OF_IMAGE)


def _decode_jpeg(data: bytes, stream: Stream, samples: int, thorough: bool) -> np.ndarray:
    """libjpeg reports neither a scan that stops early nor one that it misreads.

    It fills the rest of the first with mid-grey, and has bytes left over from the second. So a
    sound frame is one that ignores bytes added to its scan, and misses those taken from it.
    """
    space = "RGB" if samples == 3 else None
    run = partial(imagecodecs.jpeg8_decode, colorspace=space, outcolorspace=space)
    end = data.find(END_OF_IMAGE, stream.scan_start)
    # Any marker may follow fill bytes of FF.
    scan = (data if end < 0 else data[:end]).rstrip(b"\xff")
    pixels = run(scan + END_OF_IMAGE)
    is_filled = bool((pixels[-1, -1] == 1 << stream.bits - 1).all())
    # Where a restart marker is due, added bytes are skipped and so prove nothing.
    if end < 0 and stream.has_restarts and (pixels[-1] == 1 << stream.bits - 1).all():
        raise UnreadableError(CUT_SHORT)
    if (is_filled or end < 0) and not np.array_equal(run(scan + FILLER + END_OF_IMAGE), pixels):
        raise UnreadableError(CUT_SHORT)
    kept, tail = scan[:-SPARE_SCAN_BYTES], scan[-SPARE_SCAN_BYTES:]
    # A flat border repeats a few bytes, and so does padding.
    has_data = len(kept) > stream.scan_start and len(set(tail)) > SPARE_SCAN_BYTES // 4
    if thorough and has_data and np.array_equal(run(kept.rstrip(b"\xff") + END_OF_IMAGE), pixels):
        raise UnreadableError("a JPEG frame is damaged: its data does not fit its tables")
    return pixels
