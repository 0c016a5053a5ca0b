"""ODySSeI's localisation metrics: does a predicted box hold a true lesion's narrowest point?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, stats
from skimage.morphology import skeletonize

from engine.findings import Measurement, Point
from training.data.raster import Mask
from training.evaluation.masks import rates
from training.evaluation.statistics import Row, prefixed

_SLACK_PX = 2
"""How far outside its label a measured point may lie and still be on the labelled vessel."""


@dataclass(frozen=True)
class TrueMld:
    point: Point
    diameter_px: float | None
    """None where the point is only the middle of the label."""


def true_mld(label: Mask, measurement: Measurement | None) -> TrueMld:
    """No layout that we read labels the MLD, so it is measured in the label, or else its middle."""
    if measurement:
        x, y = map(int, measurement.mld_point)
        top, left = max(y - _SLACK_PX, 0), max(x - _SLACK_PX, 0)
        if label[top : y + _SLACK_PX + 1, left : x + _SLACK_PX + 1].any():
            return TrueMld(measurement.mld_point, measurement.mld_px)
    axis = np.argwhere(skeletonize(label))
    row, column = axis[np.linalg.norm(axis - ndimage.center_of_mass(label), axis=1).argmin()]
    return TrueMld((float(column) + 0.5, float(row) + 0.5), None)


def holds(boxes: ArrayLike, points: ArrayLike) -> Mask:
    """Boxes by points."""
    corners = np.asarray(boxes, float).reshape(-1, 1, 4)
    xy = np.asarray(points, float).reshape(1, -1, 2)
    return np.asarray(((corners[..., :2] <= xy) & (xy <= corners[..., 2:])).all(axis=2))


def is_candidate(mld_px: float, true_mlds_px: Sequence[float]) -> bool:
    """Whether the Mann-Whitney test fails to tell a false positive's MLD from the true ones.

    The test is exact because, for a sample of one, the normal approximation never rejects. It
    passes any diameter in the middle 95% of the true ones.
    """
    if not true_mlds_px:
        return False
    return bool(stats.mannwhitneyu([mld_px], true_mlds_px, method="exact").pvalue > 0.05)


def mld_figures(counts: Row) -> Row:
    """From hits, false, missed and candidates; the candidates count only in their own figures."""
    found = counts["mld_hits"] + counts["mld_false"]
    figures: Row = {}
    for name, extra in (("mld", 0), ("mld_with_candidates", counts["mld_candidates"])):
        hits = counts["mld_hits"] + extra
        figures |= prefixed(name, rates(hits, found, hits, hits + counts["mld_missed"]))
    return figures
