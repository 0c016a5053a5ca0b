"""A part of the frame, resampled to square pixels.

Points outside this module are in the plane: source coordinates with y stretched by the pixel
aspect, so that a distance in any direction counts pixel widths.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from engine.findings import Box
from engine.findings.run import Frame
from engine.measure.curves import Flags, Points


@dataclass(frozen=True)
class Patch:
    pixels: Frame
    corner: complex
    """Where in the plane the first pixel's top left corner lies."""
    pixel_width: float
    pixel_height: float

    def to_index(self, points: Points) -> Points:
        """Column + i row, whole at the pixels' centres."""
        offset = points - self.corner
        return offset.real / self.pixel_width - 0.5 + 1j * (offset.imag / self.pixel_height - 0.5)

    def to_plane(self, indices: Points) -> Points:
        x, y = (indices.real + 0.5) * self.pixel_width, (indices.imag + 0.5) * self.pixel_height
        return self.corner + x + 1j * y

    def holds(self, points: Points, margin: float = 0.0) -> Flags:
        """Whether each point lies at least `margin` inside the patch."""
        rows, columns = self.pixels.shape
        half_width, half_height = columns * self.pixel_width / 2, rows * self.pixel_height / 2
        offset = points - (self.corner + complex(half_width, half_height))
        return (np.abs(offset.real) <= half_width - margin) & (
            np.abs(offset.imag) <= half_height - margin
        )

    def sample(self, points: Points) -> Frame:
        """The values at a two-dimensional array of points."""
        index = self.to_index(points)
        x, y = index.real.astype(np.float32), index.imag.astype(np.float32)
        values = cv2.remap(self.pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(values, np.float32)


def cut(frame: Frame, box: Box, margin: float, pixel_aspect: float) -> Patch:
    """The source's own pixels in the box, and for `margin` pixel widths around it."""
    rows, columns = frame.shape
    x0, x1 = max(math.floor(box[0] - margin), 0), min(math.ceil(box[2] + margin), columns)
    y0 = max(math.floor(box[1] - margin / pixel_aspect), 0)
    y1 = min(math.ceil(box[3] + margin / pixel_aspect), rows)
    pixels = np.ascontiguousarray(frame[y0:y1, x0:x1], np.float32)
    return Patch(pixels, complex(x0, y0 * pixel_aspect), 1.0, pixel_aspect)


def rescale(patch: Patch, pixel_size: float) -> Patch:
    rows, columns = patch.pixels.shape
    width, height = columns * patch.pixel_width, rows * patch.pixel_height
    size = max(round(width / pixel_size), 1), max(round(height / pixel_size), 1)
    shrinks = size[0] <= columns and size[1] <= rows
    pixels = cv2.resize(
        patch.pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    )
    return Patch(np.asarray(pixels, np.float32), patch.corner, width / size[0], height / size[1])
