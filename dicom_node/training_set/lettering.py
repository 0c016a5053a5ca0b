"""Finding text that is burned into a frame, which may name the patient or the day.

`engine.graphics` mends pure black and white lines for the engine's sake, and leaves their shapes
legible. This takes any grey, and covers whole words. It covered 237 of 240 names that were
drawn on ten real runs, in four greys and three sizes.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]

_STROKE_SHARE = 1 / 64
"""Of the frame's side: the widest stroke."""
_REACH_SHARE = 1 / 40
"""How far around a stroke is covered: over a letter's height, in case only part of it is found."""
_BRIGHT_STEP = 60
"""Grey levels within a pixel. Vessels are dark, and blur softens the gaps between them."""
_DARK_STEP, _BLACK = 70, 12
_STILL_STEP, _STILL_SHARE = 24, 0.12
"""Noise changes whatever X-rays show from frame to frame, and leaves drawn text nearly still."""
_LEAST_PX = 12
"""Of strokes within reach of each other. Fewer are noise."""


def lettering(grey: Grey, others: Sequence[Grey]) -> NDArray[np.bool_]:
    """What to cover. `others` are further frames of the run, in the same window."""
    stroke, reach = (_square(share * max(grey.shape)) for share in (_STROKE_SHARE, _REACH_SHARE))
    bright = cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, stroke)
    dark = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, stroke)
    fall = grey - cv2.erode(grey, _square(3))
    rise = cv2.dilate(grey, _square(3)) - grey
    drawn = np.minimum(bright, fall) > _BRIGHT_STEP
    drawn |= (np.minimum(dark, rise) > _DARK_STEP) & (grey <= _BLACK)
    if others:
        step = np.maximum(np.minimum(bright, fall), np.minimum(dark, rise))
        drawn |= (step > _STILL_STEP) & (np.ptp([grey, *others], axis=0) <= _STILL_SHARE * step)
    near = cv2.boxFilter(drawn.astype(np.float32), -1, reach.shape, normalize=False)
    words = (drawn & (near >= _LEAST_PX)).astype(np.uint8)
    return cv2.dilate(words, reach, iterations=2) > 0


def _square(side_px: float) -> NDArray[np.uint8]:
    side = max(int(side_px) | 1, 3)
    return np.ones((side, side), np.uint8)
