"""Cross-sections along the traced vessel, with its borders as the lumen mask has them."""

from dataclasses import dataclass

import cv2
import numpy as np

from engine.measure.curves import (
    Points,
    Values,
    normals,
    quantile,
    ramp,
    resample,
    running_median,
    smooth,
)
from engine.measure.patch import Patch
from engine.measure.refusal import Unmeasurable

PER_CALIBRE = 10
"""Sections in a stretch as long as the vessel is wide, so that nothing depends on the scale."""
ACROSS = np.linspace(-1.25, 1.25, 40)
"""Where a section is sampled, in calibres from the centreline."""


@dataclass(frozen=True)
class Sections:
    calibre_px: float
    """The vessel's usual width."""
    centre: Points
    normal: Points
    offset_px: Values
    """From the centreline along the normal to the middle of the lumen."""
    width_px: Values
    clear: Values
    """1 where both borders are in view, down to 0 where another vessel merges with one."""
    crossed: Values
    """1 where another vessel passes right over this one."""
    foreign: Values
    """Sections by samples: how far each sample belongs to another vessel."""

    @property
    def step_px(self) -> float:
        return self.calibre_px / PER_CALIBRE

    @property
    def grid(self) -> Points:
        return _grid(self.centre, self.normal, self.calibre_px)


def calibre_along(lumen: Patch, path: Points, weights: Values) -> float:
    """The vessel's usual width, leaning to the wide side because part of it is diseased."""
    reach = 18 * lumen.pixel_width
    left, right, _ = _borders(lumen.sample(_grid(path, normals(path), reach)))
    return quantile(right - left, 0.65, weights) * reach


def cut_sections(lumen: Patch, path: Points, calibre_px: float) -> Sections:
    step = calibre_px / PER_CALIBRE
    centre = resample(path, step)
    if len(centre) < 2 * PER_CALIBRE:
        raise Unmeasurable("no reference")
    rough = _read(lumen, smooth(centre, 0.4 * PER_CALIBRE, degree=1), calibre_px)
    shift = smooth(rough.offset_px, 0.4 * PER_CALIBRE, rough.clear + 0.02)
    centre = smooth(rough.centre + shift * rough.normal, 0.8 * PER_CALIBRE, degree=2)
    return _read(lumen, resample(centre, step), calibre_px)


def _grid(centre: Points, normal: Points, calibre_px: float) -> Points:
    return centre[:, None] + normal[:, None] * (ACROSS * calibre_px)


def _borders(mask: Values) -> tuple[Values, Values, Values]:
    """Both borders, in calibres, of the run of lumen nearest the centreline, and that run."""
    spacing = ACROSS[1] - ACROSS[0]
    start = np.argmax(mask * np.exp(-0.5 * (ACROSS / 0.25) ** 2), axis=1)[:, None]
    steps = np.arange(len(ACROSS)) - start
    # Walking outwards the mask may only fall, which leaves out the vessels that lie beside it.
    padded = np.minimum(mask * 1.02, 1)
    peak = cv2.dilate(padded, np.ones((1, 5), np.uint8))
    held = np.where(np.abs(steps) <= 2, peak, padded)
    rightwards = np.minimum.accumulate(np.where(steps >= 0, held, 1), axis=1)
    leftwards = np.minimum.accumulate(np.where(steps <= 0, held, 1)[:, ::-1], axis=1)[:, ::-1]
    own = np.minimum(np.minimum(rightwards, leftwards), padded)
    area = own.sum(axis=1)
    middle = own @ ACROSS / (area + 1e-3)
    return middle - area * spacing / 2, middle + area * spacing / 2, own


def _read(lumen: Patch, centre: Points, calibre_px: float) -> Sections:
    normal = normals(centre)
    mask = lumen.sample(_grid(centre, normal, calibre_px))
    left, right, own = _borders(mask)
    foreign = mask - own
    reaches, merges = [], []
    for side, reach in ((-1, -left), (1, right)):
        usual = running_median(reach, 2 * PER_CALIBRE)
        # The stretch between tandem lesions also stands out, but no further than a healthy wall.
        merged = ramp(reach - np.maximum(usual, 0.45), 0.12, 0.25)
        merged = cv2.dilate(merged[None], np.ones((1, 3), np.uint8))[0]
        bridged = smooth(np.minimum(reach, usual + 0.1), 0.5 * PER_CALIBRE, 1.01 - merged)
        reach = reach + merged * np.minimum(bridged - reach, 0)
        beyond = side * ACROSS > reach[:, None]
        foreign = np.maximum(foreign, merged[:, None] * beyond * mask)
        reaches.append(reach * calibre_px)
        merges.append(merged)
    to_left, to_right = reaches
    offset, width = (to_right - to_left) / 2, np.maximum(to_left + to_right, 0)
    clear = 1 - np.maximum(*merges)
    # A vessel that crosses at a slant meets one wall further along than the other.
    nearby = cv2.dilate(np.array(merges), np.ones((1, 2 * PER_CALIBRE + 1), np.uint8))
    crossed = np.minimum(nearby.min(axis=0), 1 - clear)
    return Sections(calibre_px, centre, normal, offset, width, clear, crossed, foreign)
