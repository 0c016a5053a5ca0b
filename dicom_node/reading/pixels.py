"""Finds each frame in the pixel data, and reads one at a time as stored values.

pydicom's own frame access is not used. It takes the header's word for the depth and the number of
frames, trusts the offset table, and reads a deflated file only as a whole.
"""

import io
import struct
from dataclasses import dataclass

import numpy as np
from pydicom import uid
from pydicom.encaps import generate_fragments

from dicom_node.reading import codecs
from dicom_node.reading.content import Content, Plain, open_blob
from dicom_node.reading.header import DicomFile, PixelElement, number
from dicom_node.reading.layout import CUT_SHORT, Layout, native_layout, stated_layout
from dicom_node.reading.support import CODECS, Codec
from engine.errors import UnreadableError

UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM = b"\xfe\xff\x00\xe0"
ITEM_HEAD = struct.Struct("<4sI")
MAX_FRAGMENTS = 500_000
QUICK_FRAME_BYTES = 1 << 17
"""A frame up to this size decodes in about a millisecond, so every one is checked thoroughly."""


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
        thorough = len(data) <= QUICK_FRAME_BYTES or index in sampled(layout.frame_count)
        pixels = codecs.decode(
            data, self.codec, layout.shape, layout.sample_bytes, thorough=thorough
        )
        # Headers often say RGB of a JPEG in YCbCr. In either, grey is the first component.
        return pixels[..., 0] if self.codec == "jpeg" else layout.grey(pixels)

    def encoded(self, index: int) -> bytes:
        start, end = self.bounds[index : index + 2]
        if end - start > 4 * self.layout.frame_bytes + (1 << 20):
            raise UnreadableError("the header and the pixel data disagree: a frame is too large")
        items = self.content.read(start, end - start)
        if len(items) < end - start:
            raise UnreadableError(CUT_SHORT)
        return b"".join(generate_fragments(items))


PixelData = NativePixels | CompressedPixels


def sampled(frame_count: int) -> set[int]:
    """The frames that stand for a run, where looking at all would take too long."""
    return {0, frame_count // 2, frame_count - 1}


def locate_pixels(file: DicomFile) -> PixelData:
    """Checks the header against the pixel data without decoding a frame.

    A wrong Number of Frames is put right in `file.header`, since results refer to frames by it.
    """
    header, content, element = file.header, file.content, file.pixels
    if element is None:
        raise UnreadableError("the file has no pixel data, or is cut short before it")
    syntax = header.file_meta.TransferSyntaxUID
    codec = CODECS.get(str(syntax))
    if codec is None:
        name = syntax.name if getattr(syntax, "keyword", None) else "unknown"
        raise UnreadableError(f"the transfer syntax ({name}) is not supported")
    stated = stated_layout(header)
    pixels: PixelData
    if element.length == UNDEFINED_LENGTH or content.read(element.offset, 4) == ITEM:
        pixels = _compressed(content, element, codec, stated)
    else:
        layout = native_layout(
            stated, element.length, lambda at, size: content.read(element.offset + at, size)
        )
        pixels = NativePixels(layout, content, element, syntax == uid.ExplicitVRBigEndian)
    count = pixels.layout.frame_count
    if count != stated.frame_count or number(header, "NumberOfFrames") == 0:
        header.add_new("NumberOfFrames", "IS", count)
    return pixels


def _compressed(
    content: Content, element: PixelElement, codec: Codec, stated: Layout
) -> CompressedPixels:
    if not isinstance(content, Plain):
        raise UnreadableError("the pixel data is not in the transfer syntax that the header names")
    bounds, is_delimited = _frame_bounds(content, element.offset, codec)
    pixels = CompressedPixels(stated.counted(len(bounds) - 1), content, codec, bounds)
    if not is_delimited:
        # The file ends between two fragments. Only the header can say that none is missing.
        last = pixels.encoded(len(bounds) - 2)
        if pixels.layout != stated or not (codec == "rle" or codecs.is_closed(last)):
            raise UnreadableError(CUT_SHORT)
    stream = codecs.examine(pixels.encoded(0), codec, stated.shape)
    return CompressedPixels(pixels.layout.at_most(stream.bits), content, stream.codec, bounds)


def _frame_bounds(content: Plain, offset: int, codec: Codec) -> tuple[tuple[int, ...], bool]:
    """Frames are told apart by their start markers, as the offset table may be absent or wrong.

    Also says whether anything follows the last fragment.
    """
    bounds: list[int] = []
    with open_blob(content.blob) as file:
        size = file.seek(0, io.SEEK_END) - content.start
        for item_number in range(MAX_FRAGMENTS):
            file.seek(content.start + offset)
            head = file.read(16)
            if len(head) < ITEM_HEAD.size or not head.startswith(ITEM):
                return (*bounds, offset), len(head) >= ITEM_HEAD.size
            length = ITEM_HEAD.unpack_from(head)[1]
            is_start = head.startswith(codecs.FRAME_STARTS, ITEM_HEAD.size)
            if length and (is_start or (item_number and (codec == "rle" or not bounds))):
                bounds.append(offset)
            offset += ITEM_HEAD.size + length
            if offset > size:
                raise UnreadableError(CUT_SHORT)
    raise UnreadableError(f"the pixel data has more than {MAX_FRAGMENTS} fragments")
