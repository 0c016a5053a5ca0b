"""Whether a frame shows a filled coronary artery."""

from collections.abc import Sequence
from typing import Literal, cast, get_args

import numpy as np
from numpy.typing import NDArray

from engine.findings.reasons import Cause
from engine.findings.run import Frame

Content = Literal["coronary", "no contrast", "balloon", "ventricle", "other"]
CONTENTS: tuple[Content, ...] = get_args(Content)
"""In the order of the survey network's outputs."""

LIKE_A_STUMP: tuple[Content, ...] = ("no contrast", "balloon")
"""What an artery that is closed near its ostium may be taken for."""

_MIN_SIDE_PX = 64
_SURE_LOG_ODDS = 1.5
"""Filled arteries score over 3.5, simulated lone tubes over 2, and a real balloon scored 0.5."""


def why_empty(frame: Frame) -> Cause | None:
    """The reason why there is nothing for a network to look at, if so."""
    if min(frame.shape) < _MIN_SIDE_PX:
        return "too small"
    return "blank" if frame.min() == frame.max() else None


def why_not_coronary(frames: Sequence[NDArray[np.float32]]) -> Cause | None:
    """From frames' logits: the reason to skip, unless they plainly show a coronary artery."""
    logits = np.mean(frames, axis=0)
    if logits[0] > np.logaddexp.reduce(logits[1:]) + _SURE_LOG_ODDS:
        return None
    return cast(Cause, CONTENTS[1 + logits[1:].argmax()])
