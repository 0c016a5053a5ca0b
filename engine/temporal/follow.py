"""Finding a place on an artery again in another frame of the run."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings import Box
from engine.findings.run import Frame
from engine.images import fitted_size, resize

Map = NDArray[np.float32]
Affine = NDArray[np.float64]
"""3 x 3, acting on columns of (x, y, 1)."""

# Lengths count the pixels of a map, whose longer side is always the same.
_MAP_PX = 256
_CONTEXT_PX = 32
"""Half the side of the patch. One stretch of vessel looks like the next; its branches do not."""
_SEARCH_PX = 40
_MARGIN_PX = _CONTEXT_PX + _SEARCH_PX
_CANDIDATES = 3
_MIN_LIKENESS = 0.7
_MAX_STRETCH = 1.5
_MAX_ROUND_TRIP_PX = 3.0


@dataclass(frozen=True)
class VesselMap:
    """A frame's thin dark structures alone, since the diaphragm and lungs move their own way."""

    image: Map
    from_source: Affine


def vessel_map(frame: Frame, pixel_aspect: float = 1.0) -> VesselMap:
    rows, columns = frame.shape
    width, height = fitted_size(frame.shape, _MAP_PX, pixel_aspect)
    small = cv2.GaussianBlur(resize(frame, width, height), (0, 0), 0.8)
    dark = cast(Map, cv2.morphologyEx(small, cv2.MORPH_BLACKHAT, np.ones((13, 13), np.uint8)))
    floor, strong = np.quantile(dark[::3, ::3], [0.5, 0.98]).tolist()
    # Saturating keeps a dense catheter or wire from outweighing the arteries.
    image = np.tanh(np.maximum(dark - floor, 0) / max(strong - floor, 1e-9))
    scale = np.diag([width / columns, height / rows, 1])
    return VesselMap(np.pad(image, _MARGIN_PX), _shift(np.full(2, _MARGIN_PX - 0.5)) @ scale)


def follow(key: VesselMap, other: VesselMap, box: Box) -> Affine | None:
    """What carries source coordinates around the box from one frame to the other, if it is sure."""
    corners = key.from_source @ np.array([box[::2], box[1::2], (1, 1)])
    middle = corners.mean(axis=1)
    half = int(np.clip(np.ptp(corners, axis=1).max() / 2 + 8, 18, _CONTEXT_PX))
    there = _match(key, other, middle, half)
    if there is None:
        return None
    # A look-alike leads back to its own counterpart, not to where we started.
    back = _match(other, key, there @ middle, half)
    if back is None or np.linalg.norm(back @ there @ middle - middle) > _MAX_ROUND_TRIP_PX:
        return None
    return np.linalg.inv(other.from_source) @ there @ key.from_source


def _match(
    key: VesselMap, other: VesselMap, middle: NDArray[np.float64], half: int
) -> Affine | None:
    """From one map to the other, fitted within `half` pixels of a place."""
    last = np.array(key.image.shape[::-1]) - _MARGIN_PX - 1
    centre = np.clip(middle[:2].round().astype(int), _MARGIN_PX, last)
    wide, close = (_patch(key.image, centre, n) for n in (_CONTEXT_PX, half))
    around = _patch(other.image, centre, _MARGIN_PX)

    soft_wide, soft_around = _soft(wide), _soft(around)
    fits = []
    for corner in _likely_corners(soft_wide, soft_around):
        warp = _refined(soft_wide, soft_around, _shift(corner))
        if warp is not None:
            warp = _refined(close, around, warp @ _shift(np.full(2, _CONTEXT_PX - half)))
        if warp is not None:
            wide_warp = warp @ _shift(np.full(2, half - _CONTEXT_PX))
            likeness = _likeness(close, around, warp)
            fits.append((likeness + _likeness(wide, around, wide_warp), likeness, warp))
    if not fits:
        return None
    _, likeness, warp = max(fits, key=lambda fit: fit[0])
    if likeness < _MIN_LIKENESS:
        return None
    return _shift(centre - _MARGIN_PX) @ warp @ _shift(half - centre)


def _likely_corners(patch: Map, around: Map) -> list[NDArray[np.float64]]:
    """Where the patch's corner may lie, judged at half the resolution so as to forgive bending."""
    small_patch, small_around = cv2.pyrDown(patch), cv2.pyrDown(around)
    scores = cv2.matchTemplate(small_around, small_patch, cv2.TM_CCOEFF_NORMED)
    peaks = (scores == cv2.dilate(scores, np.ones((7, 7), np.uint8))) & (scores > 0)
    y, x = np.nonzero(peaks & (scores > 0.8 * scores.max()))
    return [2.0 * np.array([x[n], y[n]]) for n in np.argsort(-scores[y, x])[:_CANDIDATES]]


def _refined(patch: Map, around: Map, start: Affine) -> Affine | None:
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
    try:
        _, warp = cv2.findTransformECC(
            patch, around, start[:2].astype(np.float32), cv2.MOTION_AFFINE, criteria
        )
    except cv2.error:  # This is how OpenCV says that the two do not match.
        return None
    most, least = np.linalg.svd(np.asarray(warp[:, :2], np.float64), compute_uv=False)
    if most > _MAX_STRETCH or least < 1 / _MAX_STRETCH:
        return None
    return np.vstack([warp, [0, 0, 1]])


def _likeness(patch: Map, around: Map, warp: Affine) -> float:
    moved = cv2.warpAffine(
        around, warp[:2], patch.shape, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    )
    return float(cv2.matchTemplate(moved, patch, cv2.TM_CCOEFF_NORMED).item())


def _soft(image: Map) -> Map:
    return cast(Map, cv2.GaussianBlur(image, (0, 0), 1.5))


def _patch(image: Map, centre: NDArray[np.int_], half: int) -> Map:
    x, y = centre
    return image[y - half : y + half + 1, x - half : x + half + 1]


def _shift(by: NDArray[np.number]) -> Affine:
    return np.array([[1, 0, by[0]], [0, 1, by[1]], [0, 0, 1]], np.float64)
