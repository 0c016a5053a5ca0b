"""The ODySSeI paper's rule, our baseline: diameters from the mask's distance map."""

import cv2
import numpy as np

from engine.measure import refusal
from engine.measure.curves import Flags, Values
from engine.measure.patch import Patch
from engine.measure.sections import Sections


def skeleton_diameters(lumen: Patch, sections: Sections) -> Values:
    """Twice the distance to the background, at the skeleton's pixel nearest each section."""
    from skimage.morphology import skeletonize

    mask = lumen.pixels > 0.5
    rows, columns = np.nonzero(skeletonize(mask))
    if not len(rows):
        raise refusal.Unmeasurable(refusal.NO_VESSEL)
    radius = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    middle = lumen.to_index(sections.centre + sections.offset_px * sections.normal)
    nearest = np.argmin(np.abs(middle[:, None] - (columns + 1j * rows)), axis=1)
    return 2.0 * lumen.pixel_width * radius[rows[nearest], columns[nearest]].astype(float)


def narrowest_and_widest(diameter: Values, in_box: Flags) -> tuple[int, float]:
    """The index of the minimum between the outermost peaks in the box, and the highest peak."""
    indices = np.flatnonzero(in_box)
    values = diameter[indices]
    padded = np.pad(values, 1)
    peaks = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    between = slice(peaks[0], peaks[-1] + 1)
    return int(indices[between][np.argmin(values[between])]), float(values.max())
