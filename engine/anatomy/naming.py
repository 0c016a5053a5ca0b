"""Naming the artery and the SYNTAX segment that a region lies on."""

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.arteries import SEGMENTS, Artery, artery_of

_STRIDE_PX = 8
# Both set by judgement, and not tuned.
_SURE_OF_ARTERY = 0.8
_SURE_OF_SEGMENT = 0.8


def name_artery(
    logits: NDArray[np.float32], region: NDArray[np.float64]
) -> tuple[Artery | None, str | None]:
    """Name a region, given in the survey's input pixels, from its segment logits, where sure."""
    cells = np.zeros(logits.shape[1:], np.uint8)
    cv2.fillPoly(cells, [np.round(region / _STRIDE_PX - 0.5).astype(np.int32)], 1)
    if not cells.any():
        return None, None
    under = logits[:, cells > 0]
    odds = np.exp(under - under.max(0))
    # The first channel is the background; cells count as far as they are on a labelled vessel.
    votes = (odds / odds.sum(0))[1:].sum(1)
    shares = votes / max(votes.sum(), 1e-9)
    totals: dict[Artery, float] = {}
    for name, share in zip(SEGMENTS, shares, strict=True):
        totals[artery_of(name)] = totals.get(artery_of(name), 0) + share
    artery = max(totals, key=totals.__getitem__)
    if totals[artery] < _SURE_OF_ARTERY:
        return None, None
    return artery, SEGMENTS[shares.argmax()] if shares.max() >= _SURE_OF_SEGMENT else None
