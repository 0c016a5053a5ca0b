"""Arrays of any depth, grey or colour, as runs."""

import numpy as np

from engine.errors import check_size
from engine.findings.run import Frame, LazyFrames, Run

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SHAPES = (
    "Give rows x columns for a frame or frames x rows x columns for a run, "
    "each with a last axis of 3 or 4 if it is in colour."
)


def run_from_array(values: np.ndarray) -> Run:
    """Contrast medium must be dark. The array is left as it is."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "uif":
        kind = values.dtype if isinstance(values, np.ndarray) else type(values).__name__
        raise TypeError(f"Give a NumPy array of integers or floats, not {kind}.")
    is_colour = values.ndim > 2 and values.shape[-1] <= 4
    if values.ndim - is_colour not in (2, 3):
        raise ValueError(f"An array of shape {values.shape} is no angiogram. {_SHAPES}")
    frames = values if values.ndim - is_colour == 3 else values[None]
    check_size(frames.shape[1], frames.shape[2], len(frames))
    if is_colour:
        frames = frames[..., : 3 if frames.shape[-1] >= 3 else 1]
    black, white = grey_range(frames)
    if not np.isfinite([black, white]).all():
        raise ValueError("The array holds NaN or infinity. Replace them, as np.nan_to_num does.")

    def decode(index: int) -> Frame:
        frame = frames[index].astype(np.float32)
        if is_colour:
            # Grey stored as colour must come out exactly as it would have alone.
            frame = frame[..., 0] if (frame == frame[..., :1]).all() else frame @ _LUMA
        return to_grey(frame, black, white)

    return Run(LazyFrames(len(frames), decode))


def to_grey(values: np.ndarray, black: float, white: float) -> Frame:
    return np.clip((values.astype(np.float32) - black) / (white - black), 0, 1)


def grey_range(sample: np.ndarray) -> tuple[float, float]:
    """The values that stand for black and white, where nothing but their type says so."""
    if sample.dtype == np.uint8:
        return 0, 255
    if sample.dtype.type == np.uint16:
        return used_range(sample, 0, 65535)
    low, high = float(sample.min()), float(sample.max())
    for usual_white in (1, 255):
        if low >= 0 and usual_white / 2 < high <= usual_white:
            return 0, usual_white
    return min(low, 0), max(high, 0) or 1


def used_range(sample: np.ndarray, lowest: int, highest: int) -> tuple[int, int]:
    """Narrows the range for data that fills a small part of it, such as 12 bits labelled 16."""
    low, high = int(sample.min()), int(sample.max())
    width = 256
    while width * 8 <= highest - lowest + 1:
        for start in (0, highest + 1 - width, max(-width // 2, lowest)):
            if start <= low and high < start + width:
                return start, start + width - 1
        width *= 2
    return lowest, highest
