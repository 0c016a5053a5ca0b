"""Taking burned-in traces and lettering out of a frame."""

import cv2
import numpy as np

from engine.findings.run import Frame

_LEAST_STEP = 0.2
"""Blur keeps any thin thing in the patient from standing out this far."""
_BLACK, _WHITE = 0.04, 0.94
_LARGEST_SHARE = 0.05


def without_graphics(frame: Frame) -> Frame:
    """Thin lines of nearly pure black or white take the grey of what lies around them."""
    darkest, brightest, *_ = cv2.minMaxLoc(frame)
    if darkest > _BLACK and brightest < _WHITE:
        return frame
    side = 2 * round(max(frame.shape) / 340) + 1 + 2
    kernel = np.ones((side, side), np.uint8)
    grey, drawn = cv2.convertScaleAbs(frame, alpha=255), np.zeros(frame.shape, bool)
    for pure, hat in ((frame >= _WHITE, cv2.MORPH_TOPHAT), (frame <= _BLACK, cv2.MORPH_BLACKHAT)):
        if pure.any():
            drawn |= pure & (cv2.morphologyEx(grey, hat, kernel) > round(255 * _LEAST_STEP))
    if not 0 < np.count_nonzero(drawn) < _LARGEST_SHARE * frame.size:
        return frame
    # Smoothing and compression leave a fringe.
    hole = cv2.dilate(drawn.astype(np.uint8), np.ones((3, 3), np.uint8))
    known, reach = (1 - hole).astype(np.float32), (2 * side + 1,) * 2
    around = cv2.blur(frame * known, reach) / (cv2.blur(known, reach) + np.float32(1e-6))
    return np.where(hole > 0, around, frame).astype(np.float32)
