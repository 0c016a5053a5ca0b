"""Placing a reading on the tree: which way the blood flows, and where the catheter ends."""

from dataclasses import replace

import numpy as np

from engine.measure.curves import Values, run_around, smooth
from engine.measure.reading import Reading
from engine.measure.refusal import Unmeasurable
from engine.measure.sections import PER_CALIBRE

_ON_TREE = 0.3
"""The survey's chance of a named vessel. Upstream of one lie only others, and then the catheter."""
_CLEAR_DIRECTION = 0.6
"""The correlation between a section's number and its distance from the ostium."""
_THINNEST_CATHETER = 2.0
"""In map cells. 4 French is about 2.5 across, in the usual field of view."""
_EVEN = 0.1
"""A catheter's diameter varies by less than this share."""


def on_course(reading: Reading, on_tree: Values, downstream: Values, cell_px: float) -> Reading:
    """The reading turned to run downstream and cut off at the ostium, as far as those are known.

    For each section, `on_tree` is the chance that it is a named vessel's, and `downstream` its
    distance from the ostium. Raises Unmeasurable for a catheter.
    """
    named = smooth(on_tree, 0.3 * PER_CALIBRE) > _ON_TREE
    if not named[reading.in_lesion].any() and _is_even_tube(reading, cell_px):
        raise Unmeasurable("catheter")
    if named.sum() < 2 * PER_CALIBRE:
        return reading
    direction = np.corrcoef(np.flatnonzero(named), downstream[named])[0, 1]
    if not abs(direction) > _CLEAR_DIRECTION:
        return reading
    if direction < 0:
        reading, named = reading.part(slice(None, None, -1)), named[::-1]
    reading = replace(reading, runs_downstream=True)
    if named[0]:
        return reading
    ostium = run_around(~named, 0).stop
    if not reading.in_lesion[ostium:].any():
        raise Unmeasurable("catheter")
    reading = reading.part(slice(ostium, None))
    return replace(reading, ends=("ostium", reading.ends[1]))


def _is_even_tube(reading: Reading, cell_px: float) -> bool:
    widths = reading.mask_width[reading.in_lesion]
    usual = np.median(widths)
    return bool(usual > _THINNEST_CATHETER * cell_px and widths.std() < _EVEN * usual)
