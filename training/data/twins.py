"""Finding, from the pixels, frames that occur twice or come from the same run."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from training.data.images import is_still
from training.data.sample import Sample

TWIN = 0.95
"""The likeness of one frame saved twice; on ARCADE, different frames stay below 0.9."""
SAME_RUN = 0.2
"""Frames of a run share their background; on ARCADE, unrelated frames stay near 0.1 or below."""

_SIDE = 64
_BLOCK = 512


def similar_pairs(prints: Sequence[NDArray[np.float32]]) -> dict[tuple[int, int], float]:
    """The likeness of each pair of indices, the lower first, that reaches `SAME_RUN`."""
    stack = np.array(prints)
    pairs = {}
    for start in range(0, len(stack), _BLOCK):
        likeness = np.triu(stack[start : start + _BLOCK] @ stack[start:].T, 1)
        for row, column in np.argwhere(likeness >= SAME_RUN).tolist():
            pairs[start + row, start + column] = float(likeness[row, column])
    return pairs


def fingerprint(sample: Sample) -> NDArray[np.float32]:
    """A unit vector; the dot product of two is their images' likeness."""
    # Pillow decodes a JPEG at a fraction of its size, which makes a large set quick to check.
    opened = Image.open(sample.path) if is_still(sample.path) else None
    with opened or Image.fromarray(255 * sample.read()) as image:
        image.draft("L", (_SIDE, _SIDE))
        ImageOps.exif_transpose(image, in_place=True)
        grey = np.asarray(image.convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX))
    grey = grey * np.float32(255 / max(255, grey.max()))
    # Collimator edges are alike in unrelated frames, so they are cut out, and detail is clipped
    # until faint bone counts as much as a vessel.
    field = cv2.erode((grey > 20).astype(np.uint8), np.ones((9, 9)), borderValue=0)
    detail = (np.clip(grey - cv2.GaussianBlur(grey, (0, 0), 1.5), -2, 2) * field).ravel()
    detail -= detail.mean()
    return detail / (np.linalg.norm(detail) + 1e-6)
