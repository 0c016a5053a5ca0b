"""From stored values to grey values: 0 to 1, contrast dark, and one curve for a whole run.

The header's window is not applied, since clipping a vessel's profile would change its diameter.
Nor is a modality LUT: in XA it undoes the logarithm or the display curve (PS3.3 C.8.7.1.1.2).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_voi

from dicom_node.reading.depth import picture_values
from dicom_node.reading.header import functional_group, number
from dicom_node.reading.layout import Layout
from dicom_node.reading.support import ENHANCED_XA
from engine.errors import UnreadableError

RAW_MEDIAN = 0.2
"""Linear data whose middle is darker than this share of its brightest has no display curve yet."""
DISPLAY_GAMMA = 2.2


def grey_table(
    header: Dataset, layout: Layout, probe: Callable[[], np.ndarray], *, verbatim: bool
) -> NDArray[np.float32]:
    """The grey value of every stored pattern. `probe` gives a few frames' patterns."""
    if layout.photometry == "PALETTE COLOR":
        return _palette_table(header, np.arange(1 << 8 * layout.sample_bytes))
    is_plain = (layout.sample_bytes, layout.bits) == (1, 8) and not header.get(
        "PixelRepresentation"
    )
    sample = None if is_plain else probe()
    values, black, white = picture_values(header, layout, sample, verbatim=verbatim)
    table = np.clip((values - black) / (white - black), 0, 1).astype(np.float32)
    properties = functional_group(header, "FramePixelDataPropertiesSequence")
    is_linear = white - black > 255 and properties.get("PixelIntensityRelationship") == "LIN"
    curve = _display_curve(header, values, sample) if is_linear and sample is not None else None
    table = table if curve is None else curve
    if _contrast_is_high(header):
        table = 1 - table
    if is_linear and curve is None and _is_raw(table[sample]):
        table **= np.float32(1 / DISPLAY_GAMMA)
    return table


def _display_curve(
    header: Dataset, values: np.ndarray, sample: np.ndarray
) -> NDArray[np.float32] | None:
    """The modality's own VOI table, if it rises all through the values that the run has."""
    voi = functional_group(header, "FrameVOILUTSequence")
    if not voi.get("VOILUTSequence"):
        return None
    try:
        shown = apply_voi(values, voi).astype(np.float32)
    except (AttributeError, IndexError, NotImplementedError, OverflowError, TypeError, ValueError):
        return None
    _, firsts = np.unique(values, return_index=True)
    darkest, bright = np.percentile(values[sample], (0.5, 95))
    marks = np.linspace(darkest, bright, 32)
    if not (np.diff(np.interp(marks, values[firsts], shown[firsts])) > 0).all():
        return None
    return shown / shown.max()


def _contrast_is_high(header: Dataset) -> bool:
    properties = functional_group(header, "FramePixelDataPropertiesSequence")
    sign = number(properties, "PixelIntensityRelationshipSign")
    if header.SOPClassUID == ENHANCED_XA and sign in (1, -1):
        # The rest says only how the values are to be shown.
        return sign == -1
    inverted = (
        header.get("PhotometricInterpretation") == "MONOCHROME1"
        or header.get("PresentationLUTShape") == "INVERSE"
        or sign == -1
    )
    return inverted != ((number(header, "RescaleSlope") or 1) < 0)


def _is_raw(frames: np.ndarray) -> bool:
    """Many files say LIN of values that are ready for display, so the values have to agree."""
    _, rows, columns = frames.shape
    middle = frames[:, rows // 4 : rows - rows // 4, columns // 4 : columns - columns // 4]
    return bool(np.median(middle) < RAW_MEDIAN * np.percentile(frames, 99))


def _palette_table(header: Dataset, values: np.ndarray) -> NDArray[np.float32]:
    try:
        colours = apply_color_lut(values.astype(np.uint16), header)
    except (AttributeError, TypeError, ValueError) as error:
        raise UnreadableError("the colour palette is missing or damaged") from error
    return (colours[:, :3].mean(axis=1) / max(colours.max(), 1)).astype(np.float32)
