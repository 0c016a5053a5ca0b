"""Finds each frame in the pixel data, and reads one at a time as stored values."""

import io
import struct
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset, uid

from dicom_node.reading import codecs
from dicom_node.reading.content import Content, Plain, open_blob
from dicom_node.reading.header import DicomFile, PixelElement, number
from dicom_node.reading.support import CODECS, Codec
from engine.errors import UnreadableError, check_size

UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM = b"\xfe\xff\x00\xe0"
ITEM_HEAD = struct.Struct("<4sI")
MAX_FRAGMENTS = 500_000
CUT_SHORT = "the file is cut short in its pixel data"


@dataclass(frozen=True)
class Layout:
    frame_count: int
    shape: codecs.Shape
    sample_bytes: int
    photometry: str
    planar: bool

    @property
    def frame_bytes(self) -> int:
        rows, columns, samples = self.shape
        stored_samples = 2 if self.photometry == "YBR_FULL_422" and samples == 3 else samples
        return rows * columns * stored_samples * self.sample_bytes

    def grey(self, pixels: np.ndarray) -> np.ndarray:
        if self.shape[2] == 1 or self.photometry.startswith("YBR_FULL"):
            return pixels[..., 0]
        return (pixels.sum(axis=2, dtype=np.uint32) // 3).astype(pixels.dtype)


@dataclass(frozen=True)
class NativePixels:
    layout: Layout
    content: Content
    element: PixelElement
    big_endian: bool

    def stored(self, index: int) -> np.ndarray:
        layout = self.layout
        start, size = index * layout.frame_bytes, layout.frame_bytes
        # Big-endian words swap 8-bit pixels in pairs too, and a frame may start inside a pair.
        swap = self.big_endian and (layout.sample_bytes == 2 or self.element.vr == "OW")
        lead = start % 2 if swap else 0
        wanted = lead + size + (lead + size) % 2 * swap
        data = self.content.read(self.element.offset + start - lead, wanted)
        if len(data) < wanted:
            raise UnreadableError(CUT_SHORT)
        if swap:
            data = np.frombuffer(data, np.uint16).byteswap().tobytes()[lead : lead + size]
        values = np.frombuffer(data, f"<u{layout.sample_bytes}")
        rows, columns, samples = layout.shape
        if values.size == 2 * rows * columns:
            return values.reshape(-1, 4)[:, :2].reshape(rows, columns)
        if layout.planar:
            return layout.grey(values.reshape(samples, rows, columns).transpose(1, 2, 0))
        return layout.grey(values.reshape(layout.shape))


@dataclass(frozen=True)
class CompressedPixels:
    layout: Layout
    content: Content
    codec: Codec
    bounds: tuple[int, ...]
    """Where each frame's first item starts, and where the last frame ends."""

    def stored(self, index: int) -> np.ndarray:
        layout = self.layout
        data = self.encoded(index)
        pixels = codecs.decode(data, self.codec, layout.shape, layout.sample_bytes)
        # Headers often say RGB of a JPEG in YCbCr. In either, grey is the first component.
        return pixels[..., 0] if self.codec == "jpeg" else layout.grey(pixels)

    def encoded(self, index: int) -> bytes:
        start, end = self.bounds[index : index + 2]
        if end - start > 4 * self.layout.frame_bytes + (1 << 20):
            raise UnreadableError("the header and the pixel data disagree: a frame is too large")
        items = memoryview(self.content.read(start, end - start))
        if len(items) < end - start:
            raise UnreadableError(CUT_SHORT)
        fragments = []
        while items:
            after = ITEM_HEAD.size + ITEM_HEAD.unpack_from(items)[1]
            fragments.append(items[ITEM_HEAD.size : after])
            items = items[after:]
        return b"".join(fragments)


PixelData = NativePixels | CompressedPixels


def locate_pixels(file: DicomFile) -> PixelData:
    """Checks the header against the pixel data without decoding a frame."""
    if file.pixels is None:
        raise UnreadableError("the file has no pixel data, or is cut short before it")
    syntax = file.header.file_meta.TransferSyntaxUID
    codec = CODECS.get(str(syntax))
    if codec is None:
        name = syntax.name if getattr(syntax, "keyword", None) else "unknown"
        raise UnreadableError(f"the transfer syntax ({name}) is not supported")
    layout = _layout(file.header)
    if (codec == "native") == (file.pixels.length == UNDEFINED_LENGTH):
        raise UnreadableError("the pixel data is not in the transfer syntax that the header names")
    if codec == "native":
        _check_native_length(file.content, file.pixels, layout)
        return NativePixels(layout, file.content, file.pixels, syntax == uid.ExplicitVRBigEndian)
    assert isinstance(file.content, Plain)
    bounds = _frame_bounds(file.content, file.pixels.offset, codec)
    if len(bounds) - 1 != layout.frame_count:
        raise UnreadableError(
            f"the header and the pixel data disagree: {layout.frame_count} frames in one "
            f"and {len(bounds) - 1} in the other"
        )
    pixels = CompressedPixels(layout, file.content, codec, bounds)
    codecs.check_shape(pixels.encoded(0), codec, layout.shape)
    return pixels


def _layout(header: Dataset) -> Layout:
    rows, columns, bits = (
        int(number(header, k) or 0) for k in ("Rows", "Columns", "BitsAllocated")
    )
    stated_frames = number(header, "NumberOfFrames")
    frame_count = 1 if stated_frames is None else int(stated_frames)
    samples = int(number(header, "SamplesPerPixel") or 1)
    check_size(rows, columns, frame_count)
    if bits not in (8, 16) or samples not in (1, 3):
        raise UnreadableError(f"pixels of {samples} samples of {bits} bits are not supported")
    photometry = str(header.get("PhotometricInterpretation") or "")
    planar = number(header, "PlanarConfiguration") == 1
    return Layout(frame_count, (rows, columns, samples), bits // 8, photometry, planar)


def _check_native_length(content: Content, element: PixelElement, layout: Layout) -> None:
    expected = layout.frame_count * layout.frame_bytes
    # A little padding is common; a whole row more means that the stated size is wrong.
    if not expected <= element.length <= expected + max(layout.shape[1] - 1, 1):
        raise UnreadableError(
            f"the header and the pixel data disagree: {expected} bytes are described "
            f"and {element.length} are there"
        )
    if not content.read(element.offset + expected - 1, 1):
        raise UnreadableError(CUT_SHORT)


def _frame_bounds(content: Plain, offset: int, codec: Codec) -> tuple[int, ...]:
    """Frames are told apart by their start markers, as the offset table may be empty or wrong."""
    bounds: list[int] = []
    with open_blob(content.blob) as file:
        size = file.seek(0, io.SEEK_END) - content.start
        for item_number in range(MAX_FRAGMENTS):
            file.seek(content.start + offset)
            head = file.read(16)
            if len(head) < ITEM_HEAD.size:
                raise UnreadableError(CUT_SHORT)
            tag, length = ITEM_HEAD.unpack_from(head)
            if tag != ITEM:
                return (*bounds, offset)
            starts = codec == "rle" or head.startswith(codecs.FRAME_STARTS, ITEM_HEAD.size)
            if item_number == 1 or (item_number > 1 and starts):
                bounds.append(offset)
            offset += ITEM_HEAD.size + length
            if offset > size:
                raise UnreadableError(CUT_SHORT)
    raise UnreadableError(f"the pixel data has more than {MAX_FRAGMENTS} fragments")
