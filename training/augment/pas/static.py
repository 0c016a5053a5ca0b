"""The static tier: seven changes of a frame that leave its labels alone, made before training."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
Variant = Callable[[Grey, Generator], np.ndarray]

_WINDOW_PX = 4
_SHUFFLED_SHARE = 0.25


def original(image: Grey, rng: Generator) -> np.ndarray:
    return image


def clahe(image: Grey, rng: Generator) -> np.ndarray:
    return cv2.createCLAHE(clipLimit=rng.uniform(1, 4), tileGridSize=(8, 8)).apply(image)


def inversion(image: Grey, rng: Generator) -> np.ndarray:
    return 255 - image


def multiplicative_noise(image: Grey, rng: Generator) -> np.ndarray:
    return cv2.convertScaleAbs(image * (0.9 + 0.2 * rng.random(image.shape, np.float32)))


def median_blur(image: Grey, rng: Generator, sides_px: tuple[int, ...] = (3, 5)) -> np.ndarray:
    return cv2.medianBlur(image, int(rng.choice(sides_px)))


def motion_blur(image: Grey, rng: Generator) -> np.ndarray:
    """Smear along a line of 3 to 7 pixels, centred so that nothing moves."""
    reach, angle = rng.integers(1, 4), rng.uniform(0, np.pi)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    line = (1 - abs(x * np.sin(angle) - y * np.cos(angle))).clip(0)
    return cv2.filter2D(image, -1, line / line.sum())


def defocus_blur(image: Grey, rng: Generator) -> np.ndarray:
    """Spread each pixel over a disc of 2 to 4 pixels' radius."""
    radius = rng.integers(2, 5)
    disc = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    return cv2.filter2D(image, -1, disc / disc.sum())


def local_pixel_shuffling(image: Grey, rng: Generator) -> np.ndarray:
    """Shuffle the pixels within some of the image's small windows."""
    shuffled = image.copy()
    windows = np.lib.stride_tricks.sliding_window_view(
        shuffled, (_WINDOW_PX, _WINDOW_PX), writeable=True
    )[::_WINDOW_PX, ::_WINDOW_PX]
    chosen = rng.random(windows.shape[:2]) < _SHUFFLED_SHARE
    pixels = rng.permuted(windows[chosen].reshape(-1, _WINDOW_PX**2), axis=1)
    windows[chosen] = pixels.reshape(-1, _WINDOW_PX, _WINDOW_PX)
    return shuffled


STATIC: tuple[Variant, ...] = (
    clahe,
    inversion,
    multiplicative_noise,
    median_blur,
    motion_blur,
    defocus_blur,
    local_pixel_shuffling,
)
