"""From attenuation to grey values: the beam, the detector's blur, and noise."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from engine.findings.run import Frame
from engine.simulator.tubes import Map


@dataclass(frozen=True)
class Imaging:
    blur_px: float
    """The Gaussian's standard deviation, on top of the pixel's own width."""
    noise: float
    """The standard deviation at mid grey; it grows with the square root of the signal."""
    grain_px: float = 0.0
    """The standard deviation of the Gaussian that correlates the noise."""
    sharpening: float = 0.0
    """The strength of the edge enhancement that some systems apply."""


def blurred(image: Map, sigma_px: float) -> Map:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px)) if sigma_px > 0 else image


def expose(rng: Generator, background: Frame, attenuation: Map, imaging: Imaging) -> Frame:
    transmitted = blurred(np.exp(-attenuation), imaging.blur_px)
    if imaging.sharpening:
        transmitted = transmitted + imaging.sharpening * (transmitted - blurred(transmitted, 2.5))
    frame = np.maximum(background * transmitted, 0)
    if imaging.noise:
        noise = blurred(rng.standard_normal(frame.shape, np.float32), imaging.grain_px)
        frame += noise * np.sqrt(2 * frame) * np.float32(imaging.noise / noise.std())
    return np.clip(frame, 0, 1, out=frame)
