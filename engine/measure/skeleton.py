"""The ODySSeI paper's rule, our baseline: diameters from the mask's distance map.

The MLD is the least diameter between two peaks in the box, and the reference the highest peak.
"""

import cv2
import numpy as np

from engine.measure.narrowing import Narrowing
from engine.measure.refusal import Unmeasurable
from engine.measure.vessel import Vessel


def by_skeleton(vessel: Vessel) -> Narrowing:
    from skimage.morphology import skeletonize

    lumen, sections = vessel.lumen, vessel.sections
    mask = lumen.pixels > 0.5
    rows, columns = np.nonzero(skeletonize(mask))
    if not len(rows):
        raise Unmeasurable("no vessel")
    radius = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # The paper gives its skeleton no order; the traced centreline does, and picks the vessel.
    middle = lumen.to_index(sections.centre + sections.offset_px * sections.normal)
    nearest = np.argmin(np.abs(middle[:, None] - (columns + 1j * rows)), axis=1)
    diameter = 2 * lumen.pixel_width * radius[rows[nearest], columns[nearest]].astype(float)

    indices = np.flatnonzero(vessel.in_lesion)
    values = diameter[indices]
    padded = np.pad(values, 1)
    peaks = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    between = indices[peaks[0] : peaks[-1] + 1]
    throat = int(between[np.argmin(diameter[between])])
    return Narrowing(diameter, np.full(len(diameter), values.max()), throat)
