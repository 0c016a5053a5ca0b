"""The shadow of a round, contrast-filled tube, as a blurring detector records it."""

from functools import cache

import cv2
import numpy as np

from engine.measure.curves import Values

ROWS, COLUMNS, REACH = 64, 320, 2.5


@cache
def _table() -> np.ndarray:
    """The shadow of unit area with its derivatives, for radius² + (2 blur)² = 1.

    Scaling gives every other size. Rows run over the radius and columns over the distance from the
    axis; the channels are the value and its derivatives by distance, log radius and log blur.
    """
    radius = ((np.arange(ROWS) + 0.5) / ROWS)[:, None]
    blur = np.sqrt(1 - radius**2) / 2
    edges = np.linspace(-2 * REACH, 2 * REACH, 2 * COLUMNS + 1)
    spacing = edges[1] - edges[0]
    sine = np.clip(edges / radius, -1, 1)
    chords = np.diff(np.arcsin(sine) + sine * np.sqrt(1 - sine**2)) / (np.pi * spacing)
    omega = 2 * np.pi * np.fft.rfftfreq(2 * COLUMNS, spacing)
    spectrum = np.fft.rfft(chords) * np.exp(-0.5 * (omega * blur) ** 2)
    value, slope, by_blur = (
        np.fft.irfft(spectrum * factor) for factor in (1, 1j * omega, -((omega * blur) ** 2))
    )
    # Stretching distance, radius and blur together only lowers a shadow of unit area.
    by_radius = -value - (edges[:-1] + spacing / 2) * slope - by_blur
    # A larger radius also holds more contrast, by its square.
    table = np.stack([value, slope, by_radius + 2 * value, by_blur], axis=-1)
    return table[:, COLUMNS // 2 : -COLUMNS // 2].astype(np.float32)


def shadow(distance: Values, radius: Values, density: Values, blur: float) -> Values:
    """The attenuation of tubes, with its derivatives by distance, log radius and log blur.

    `distance` is sections by samples, and `radius` and `density` have one value a section. The
    result is those four by sections by samples.
    """
    size = np.hypot(radius, 2 * blur).astype(np.float32)[:, None]
    column = distance * (COLUMNS / (2 * REACH) / size) + (COLUMNS - 1) / 2
    row = np.repeat(radius[:, None] / size * ROWS - 0.5, distance.shape[1], axis=1)
    x, y = column.astype(np.float32, copy=False), row.astype(np.float32, copy=False)
    unit = cv2.remap(_table(), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    height = (np.pi * radius**2 * density).astype(np.float32)[:, None] / size
    result = np.multiply(unit.transpose(2, 0, 1), height, order="C")
    result[1] /= size
    return result
