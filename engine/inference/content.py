"""Whether a frame shows a filled coronary artery."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from engine.findings.run import Frame

Content = Literal["coronary", "no contrast", "balloon", "ventricle", "other"]
CONTENTS: tuple[Content, ...] = get_args(Content)
"""In the order of the survey network's outputs."""

_REASONS: dict[Content, str] = {
    "no contrast": "No coronary artery filled with contrast medium was seen.",
    "balloon": "The run appears to show a balloon, not a filled coronary artery.",
    "ventricle": "The run appears to show a ventricle or the aorta, not a coronary artery.",
    "other": "The run does not appear to show coronary arteries.",
}

_MIN_SIDE_PX = 64


def why_empty(frame: Frame) -> str | None:
    """The reason why there is nothing for a network to look at, if so."""
    if min(frame.shape) < _MIN_SIDE_PX:
        return f"The image is too small to analyse: under {_MIN_SIDE_PX} pixels across."
    return "The frame is blank." if frame.min() == frame.max() else None


def why_not_coronary(logits: NDArray[np.float32]) -> str | None:
    """The reason to skip a frame, unless a coronary artery is likelier than all else together."""
    if logits[0] > np.logaddexp.reduce(logits[1:]):
        return None
    return _REASONS[CONTENTS[1 + logits[1:].argmax()]]
