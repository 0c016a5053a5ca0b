"""How the pixels are laid out: as the header says, unless the pixel data plainly show otherwise."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from pydicom import Dataset

from dicom_node.reading.codecs import Shape
from dicom_node.reading.header import number
from engine.errors import UnreadableError, check_size

CUT_SHORT = "the file is cut short in its pixel data"
MIN_LIKENESS = 0.4
"""Neighbouring frames of a run correlate far better than this, and parts of one frame worse."""

Read = Callable[[int, int], bytes]
"""Bytes of the pixel data, by offset and size."""


@dataclass(frozen=True)
class Layout:
    frame_count: int
    shape: Shape
    sample_bytes: int
    bits: int
    """Of a sample's bits, those that are said to hold the picture."""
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

    def at_most(self, bits: int) -> "Layout":
        """For samples that are stored with so many bits."""
        if not 1 <= bits <= 16:
            raise UnreadableError(f"pixels of {bits} bits are not supported")
        return replace(self, sample_bytes=(bits + 7) // 8, bits=min(self.bits, bits))

    def counted(self, frame_count: int) -> "Layout":
        """Fewer frames than stated may have been lost, and a part of a run says too little."""
        if frame_count < self.frame_count:
            raise UnreadableError(
                f"the run is cut short: it has {frame_count} of its {self.frame_count} frames"
            )
        check_size(*self.shape[:2], frame_count)
        return replace(self, frame_count=frame_count)


def stated_layout(header: Dataset) -> Layout:
    rows, columns, allocated, stored, frame_count = (
        int(number(header, keyword) or 0)
        for keyword in ("Rows", "Columns", "BitsAllocated", "BitsStored", "NumberOfFrames")
    )
    samples = int(number(header, "SamplesPerPixel") or 1)
    check_size(rows, columns, frame_count or 1)
    if not 8 <= allocated <= 16 or samples not in (1, 3):
        raise UnreadableError(f"pixels of {samples} samples of {allocated} bits are not supported")
    photometry = str(header.get("PhotometricInterpretation") or "")
    planar = number(header, "PlanarConfiguration") == 1
    bits = stored if stored > 0 else allocated
    layout = Layout(frame_count or 1, (rows, columns, samples), 2, bits, photometry, planar)
    return layout.at_most(allocated)


def native_layout(stated: Layout, length: int, read: Read) -> Layout:
    """Uncompressed data has only its length and its values to go by."""
    expected, row_bytes = stated.frame_count * stated.frame_bytes, stated.shape[1]
    is_as_stated = expected <= length < expected + max(row_bytes, 2)
    if length and not read((expected if is_as_stated else length) - 1, 1):
        raise UnreadableError(CUT_SHORT)
    if is_as_stated:
        return stated
    layout = stated
    if stated.shape[2] == 1 and length >= stated.frame_bytes // 2:
        sample = _values(read(length // 8 * 2, min(length // 2, 1 << 18)), 1)
        if _are_words(sample) != (stated.sample_bytes == 2):
            layout = stated.at_most(8 * (3 - stated.sample_bytes))
    count, spare = divmod(length, layout.frame_bytes)
    is_whole = spare < max(row_bytes, 2)
    if count == stated.frame_count:
        fits = is_whole or (layout == stated and _are_spare(layout, spare, read))
    else:
        fits = is_whole and layout == stated and count > 0
        fits = fits and _are_frames(layout.counted(count), read)
    if not fits:
        raise UnreadableError(
            f"the header and the pixel data disagree: {expected} bytes are described "
            f"and {length} are there"
        )
    return layout.counted(count)


def _values(data: bytes, sample_bytes: int) -> np.ndarray:
    return np.frombuffer(data, f"<u{sample_bytes}", len(data) // sample_bytes).astype(np.float32)


def _step(values: np.ndarray, lag: int) -> float:
    """How much values differ from those that come `lag` later."""
    return float(np.abs(values[lag:] - values[:-lag]).mean()) if len(values) > lag else 0.0


def _are_words(octets: np.ndarray) -> bool:
    """In 16-bit data a byte is more like the next but one than the next, or equals its twin."""
    pairs = octets[: len(octets) // 2 * 2].reshape(-1, 2)
    twins = _step(octets, 1) > 0 and bool((pairs[:, 0] == pairs[:, 1]).all())
    return twins or _step(octets, 1) > 1.2 * _step(octets, 2)


def _are_frames(layout: Layout, read: Read) -> bool:
    """Too few rows, columns or samples in the header would make a whole number of frames too."""
    size, second = layout.frame_bytes, layout.frame_count // 2
    pair = _values(read((second - 1) * size, 2 * size), layout.sample_bytes)
    one, other = pair.reshape(2, -1)
    row = len(one) // layout.shape[0]
    are_rows = all(_step(pair, times * row) > 0.7 * _step(pair, row) for times in (2, 3, 4))
    is_like = one.std() and other.std() and np.corrcoef(one, other)[0, 1] > MIN_LIKENESS
    return bool(are_rows and is_like and not _goes_on(layout, size, read))


def _are_spare(layout: Layout, spare: int, read: Read) -> bool:
    """Bytes after the last frame are spare, unless they are rows or columns that frames lack."""
    rows, size, count = layout.shape[0], layout.sample_bytes, layout.frame_count
    frame = layout.frame_bytes // size
    start = _values(read(0, min(count, 2) * layout.frame_bytes), size)
    more_columns, rest = divmod(spare // size, count * rows)
    if not rest and _step(start, frame // rows + more_columns) < _step(start, frame // rows):
        return False
    if spare % (count * layout.frame_bytes // rows):
        return True
    # A black border shows no seam, but it stays in place from one frame to the next.
    slips = count > 1 and _step(start, frame + spare // size // count) < 0.9 * _step(start, frame)
    return not (slips or _goes_on(layout, count * layout.frame_bytes, read))


def _goes_on(layout: Layout, at: int, read: Read) -> bool:
    """Whether the row that starts at an offset carries on the picture above it."""
    row_bytes = layout.frame_bytes // layout.shape[0]
    rows = _values(read(max(at - 2 * row_bytes, 0), 3 * row_bytes), layout.sample_bytes)
    row = row_bytes // layout.sample_bytes
    above, across = _step(rows[: 2 * row], row), _step(rows[row:], row)
    # Rows of nothing but noise are alike anywhere.
    return across < 3 * above and bool(rows[-row:].std() > 2 * across)
