"""From stored values to grey values: 0 to 1, contrast dark, and one curve for a whole run.

The header's window is not applied, since clipping a vessel's profile would change its diameter.
Nor is a modality LUT: in XA it undoes the logarithm or the display curve (PS3.3 C.8.7.1.1.2).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from dicom_node.reading.header import functional_group, number
from engine.arrays import used_range
from engine.errors import UnreadableError

RAW_MEDIAN = 0.2
"""Linear data whose middle is darker than this share of its brightest has no display curve yet."""
DISPLAY_GAMMA = 2.2


def grey_table(
    header: Dataset, probe: Callable[[], np.ndarray], *, spare_bits_hold_data: bool
) -> NDArray[np.float32]:
    """The grey value of every 16-bit pattern. `probe` gives a few frames' stored values."""
    bits = int(number(header, "BitsStored") or header.BitsAllocated)
    if not 1 <= bits <= header.BitsAllocated:
        raise UnreadableError("the header's bits stored do not fit its bits allocated")
    values = np.arange(1 << (8 if header.BitsAllocated == 8 else 16))
    if header.get("PhotometricInterpretation") == "PALETTE COLOR":
        return _palette_table(header, values)
    signed = number(header, "PixelRepresentation") == 1
    if spare_bits_hold_data:
        values >>= max(int(number(header, "HighBit") or 0) + 1 - bits, 0)
    if spare_bits_hold_data or signed:
        values &= (1 << bits) - 1
    if signed:
        values -= (values >> (bits - 1)) << bits
    black = -(1 << (bits - 1)) if signed else 0
    white = black + (1 << bits) - 1
    sample = probe() if bits > 8 else None
    if sample is not None:
        black, white = used_range(values[sample], black, white)
    table = np.clip((values - black) / (white - black), 0, 1).astype(np.float32)
    if _contrast_is_high(header):
        table = 1 - table
    if sample is not None and _is_raw(header, table[sample]):
        table **= np.float32(1 / DISPLAY_GAMMA)
    return table


def _contrast_is_high(header: Dataset) -> bool:
    properties = functional_group(header, "FramePixelDataPropertiesSequence")
    inverted = (
        header.get("PhotometricInterpretation") == "MONOCHROME1"
        or header.get("PresentationLUTShape") == "INVERSE"
        or number(properties, "PixelIntensityRelationshipSign") == -1
    )
    return inverted != ((number(header, "RescaleSlope") or 1) < 0)


def _is_raw(header: Dataset, frames: np.ndarray) -> bool:
    """Many files say LIN of values that are ready for display, so the values have to agree."""
    properties = functional_group(header, "FramePixelDataPropertiesSequence")
    if properties.get("PixelIntensityRelationship") != "LIN":
        return False
    _, rows, columns = frames.shape
    middle = frames[:, rows // 4 : rows - rows // 4, columns // 4 : columns - columns // 4]
    return bool(np.median(middle) < RAW_MEDIAN * np.percentile(frames, 99))


def _palette_table(header: Dataset, values: np.ndarray) -> NDArray[np.float32]:
    try:
        colours = apply_color_lut(values.astype(np.uint16), header)
    except (AttributeError, TypeError, ValueError) as error:
        raise UnreadableError("the colour palette is missing or damaged") from error
    return (colours[:, :3].mean(axis=1) / max(colours.max(), 1)).astype(np.float32)
