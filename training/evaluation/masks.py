"""How well one mask agrees with another.

Two empty masks agree perfectly. Where only one is empty every overlap is 0, and every distance is
NaN, because there is nothing to measure to.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from training.data.raster import Mask


def rates(hits: float, found: float, recalled: float, wanted: float) -> dict[str, float]:
    """Precision (hits of found), recall (recalled of wanted) and their harmonic mean."""
    both_empty = float(not found and not wanted)
    precision = hits / found if found else both_empty
    recall = recalled / wanted if wanted else both_empty
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {"precision": float(precision), "recall": float(recall), "f1": float(f1)}


def pixel_f1(predicted: Mask, true: Mask) -> float:
    """The same as Dice."""
    return overlaps(predicted, true)["f1"]


def overlaps(predicted: Mask, true: Mask) -> dict[str, float]:
    both, found, wanted = (int(np.count_nonzero(x)) for x in (predicted & true, predicted, true))
    either = found + wanted - both
    return rates(both, found, both, wanted) | {
        "iou": both / either if either else 1.0,
        "accuracy": 1 - (either - both) / true.size,
    }


def cl_dice(predicted: Mask, true: Mask) -> float:
    """Centreline Dice (Shit et al., CVPR 2021): how much of each skeleton lies in the other."""
    ours, theirs = skeletonize(predicted), skeletonize(true)
    return rates(true[ours].sum(), ours.sum(), predicted[theirs].sum(), theirs.sum())["f1"]


def distances(predicted: Mask, true: Mask) -> dict[str, float]:
    """Modified Hausdorff, 95th-percentile Hausdorff and average symmetric surface distance."""
    ours, theirs = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) for mask in (predicted, true))
    if not len(ours) or not len(theirs):
        return dict.fromkeys(("mhd_px", "hd95_px", "assd_px"), math.nan)
    there, back = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
    return {
        "mhd_px": float(max(there.mean(), back.mean())),
        "hd95_px": float(max(np.percentile(there, 95), np.percentile(back, 95))),
        "assd_px": float(np.concatenate([there, back]).mean()),
    }


def mask_metrics(predicted: Mask, true: Mask) -> dict[str, float]:
    shape = {"cl_dice": cl_dice(predicted, true)} | distances(predicted, true)
    return overlaps(predicted, true) | shape


def polygon_f1(predicted: Sequence[Mask], true: Sequence[Mask]) -> float:
    """The ARCADE challenge's score for one frame, which is not pixel F1.

    Each predicted polygon scores its best F1 with any true one. Zeros make up the number where
    there are fewer predictions than true polygons, and the frame scores the mean.
    """
    best = [max((pixel_f1(ours, theirs) for theirs in true), default=0.0) for ours in predicted]
    count = max(len(predicted), len(true))
    return sum(best) / count if count else 1.0
