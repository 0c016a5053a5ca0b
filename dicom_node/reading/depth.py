"""Which bits of a stored value hold the picture.

Bits above Bits Stored may be an overlay, or the top of a picture that is deeper than its label.
Dropping an overlay makes a frame smoother. Dropping a picture's own bits makes it wrap round.
"""

import numpy as np
from pydicom import Dataset

from dicom_node.reading.header import number
from dicom_node.reading.layout import Layout
from engine.arrays import used_range

OVERLAY_GROUPS = range(0x6000, 0x6020, 2)
MAX_PICTURE_STEP = 1 / 8
"""Of the range. Neighbouring pixels of an angiogram differ by under 1/30, and of noise by 1/3."""
OVERSHOOT = 1.1
"""Lossy compression takes bright edges this far past white."""


def picture_values(
    header: Dataset, layout: Layout, sample: np.ndarray | None, *, verbatim: bool
) -> tuple[np.ndarray, int, int]:
    """The value of every stored pattern, and those of black and white.

    `sample` holds a few frames' patterns. They are `verbatim` unless a codec has moved them.
    """
    room, bits = 8 * layout.sample_bytes, layout.bits
    signed = number(header, "PixelRepresentation") == 1
    patterns = np.arange(1 << room)
    if verbatim:
        patterns >>= max(min(int(number(header, "HighBit") or 0) + 1, room) - bits, 0)
    if sample is None:
        return _lowest_bits(patterns, bits, signed), *_limits(bits, signed)
    if _step(sample, room, not signed) < _step(sample, room, signed) / 2:
        # With the wrong Pixel Representation, values wrap round in the middle of their range.
        signed = not signed
    overlays = _overlay_bits(header, room)
    depths = range(min([bits, *overlays]), room + 1)
    depth = _smoothest(patterns[sample], depths, signed) or bits
    if verbatim or signed or patterns[sample].max() >> depth:
        values = _lowest_bits(patterns, depth, signed)
    else:
        # Another frame may have an overlay, or overshoot, which must not wrap round to black.
        values = patterns & ~sum(1 << bit for bit in overlays if bit >= depth)
    seen = values[sample]
    black, white = _limits(bits, signed)
    if seen.max() > OVERSHOOT * white or seen.min() < OVERSHOOT * black:
        black, white = _limits(depth, signed)
        black = black if seen.min() < 0 else 0
    return values, *used_range(seen, black, white)


def _overlay_bits(header: Dataset, room: int) -> set[int]:
    """Where the header says that overlays lie among the pixels."""
    stated = (header.get((group, 0x0102)) for group in OVERLAY_GROUPS)
    return {int(x.value) for x in stated if x and x.value in range(room // 2, room)}


def _smoothest(patterns: np.ndarray, depths: range, signed: bool) -> int | None:
    """The least depth that gives the smoothest picture; None if none gives a picture."""
    if not patterns.max() >> depths[0] - signed:
        return None
    steps = {depth: _step(patterns, depth, signed) for depth in depths}
    pictures = [depth for depth in depths if steps[depth] < MAX_PICTURE_STEP * (1 << depth)]
    return min(pictures, key=steps.__getitem__, default=None)


def _step(patterns: np.ndarray, bits: int, signed: bool) -> float:
    """The mean difference between neighbouring pixels, read in this way."""
    steps = np.diff(_lowest_bits(patterns, bits, signed))
    return float(np.abs(steps).mean()) if steps.size else 0.0


def _lowest_bits(patterns: np.ndarray, bits: int, signed: bool) -> np.ndarray:
    values = patterns & (1 << bits) - 1
    return values - (values >> bits - 1 << bits) if signed else values


def _limits(bits: int, signed: bool) -> tuple[int, int]:
    black = -(1 << bits - 1) if signed else 0
    return black, black + (1 << bits) - 1
