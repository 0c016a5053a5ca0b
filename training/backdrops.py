"""Real frames with their arteries taken out, to simulate on.

Otherwise the networks could tell what to skip by its simulated texture.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings.run import Frame
from engine.images import resize

_WIDEST_VESSEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (17, 17))  # At half size.


def darkness(frame: Frame, labelled: NDArray[np.bool_]) -> NDArray[np.float32]:
    """How much darker each pixel is than its surroundings; 1 is typical of a labelled vessel."""
    rows, columns = frame.shape
    smooth = np.log(cv2.GaussianBlur(frame, (0, 0), 1.3) + np.float32(0.05))
    half = cv2.GaussianBlur(resize(smooth, columns // 2, rows // 2), (0, 0), 1)
    closed = np.asarray(cv2.morphologyEx(half, cv2.MORPH_CLOSE, _WIDEST_VESSEL), np.float32)
    depth = resize(closed, columns, rows) - smooth
    depth -= np.median(depth[::4, ::4])
    return depth / np.float32(max(np.median(depth[labelled]), 1e-3))


def without_arteries(frame: Frame, labelled: NDArray[np.bool_]) -> Frame:
    """Paint out the dark lines that touch a label, and keep the frame's own noise."""
    rows, columns = frame.shape
    dark = (cv2.GaussianBlur(darkness(frame, labelled), (0, 0), 1) > 0.16) | labelled
    pieces = cv2.connectedComponents(cv2.dilate(dark.astype(np.uint8), np.ones((3, 3))))[1]
    tree = np.isin(pieces, np.unique(pieces[labelled])).astype(np.uint8)
    hole = cv2.dilate(tree, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))).astype(np.float32)

    known = resize(1 - hole, columns // 4, rows // 4)
    values = resize(frame * (1 - hole), columns // 4, rows // 4)
    near, weight = (
        sum(cv2.GaussianBlur(x, (0, 0), sigma) / sigma**4 for sigma in (1, 3, 10, 30))
        for x in (values, known)
    )
    fill = resize(np.asarray(near / (weight + 1e-12), np.float32), columns, rows)
    noise = (frame - cv2.GaussianBlur(frame, (0, 0), 2.5)) * (1 - hole)
    # Noise is borrowed from places clear of the tree, since the tree's own holds its edges.
    missing = hole.copy()
    limit = 3 * noise.std()
    for shift in ((23, 17), (-31, 29), (47, -53), (-71, -67), (127, 113), (-173, 191), (251, 7)):
        fill += missing * np.roll(noise, shift, (0, 1)).clip(-limit, limit)
        missing *= np.roll(hole, shift, (0, 1))
    blend = cv2.GaussianBlur(hole, (0, 0), 1) * hole
    return np.asarray(np.clip(frame + blend * (fill - frame), 0, 1), np.float32)
