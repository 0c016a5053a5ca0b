"""Preparing frames for the networks."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings import Outline
from engine.findings.run import Frame

Map = NDArray[np.float32]
MAP_PX = 256
"""The side of the maps on which a run's frames are related to each other."""


def resize(image: NDArray[np.float32], width: int, height: int) -> NDArray[np.float32]:
    """Resize without aliasing or a shift of the pixel grid."""
    shrinks = width * height < image.shape[0] * image.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (width, height), interpolation=method), np.float32)


def thumbnail(image: NDArray[np.float32], width: int, height: int) -> Map:
    """Like `resize`, but three times as quick by way of a whole factor, and a little noisier."""
    factor = max(min(image.shape[1] // width, image.shape[0] // height), 1)
    return resize(cast(Map, cv2.resize(image, (factor * width, factor * height))), width, height)


def standardise(image: Frame) -> NDArray[np.float32]:
    """Zero mean and unit spread, so that bit depth and window do not matter to a network."""
    mean, spread = cv2.meanStdDev(image)
    return (image - np.float32(mean.item())) / np.float32(spread.item() + 1e-6)


@dataclass(frozen=True)
class Letterbox:
    """A frame with square pixels, standardised, in the top left of a network's square input."""

    batch: NDArray[np.float32]
    """1 x 1 x side x side."""
    size: tuple[int, int]
    """The width and height that the frame takes up."""
    scale: NDArray[np.float64]
    """Input pixels per source pixel, along x and y."""


def fitted_size(shape: tuple[int, ...], side_px: int, pixel_aspect: float = 1) -> tuple[int, int]:
    """The frame's width and height with square pixels, and its longer side this long."""
    rows, columns = shape
    zoom = side_px / max(columns, rows * pixel_aspect)
    return max(1, round(columns * zoom)), max(1, round(rows * pixel_aspect * zoom))


def letterbox(frame: Frame, side_px: int, pixel_aspect: float = 1.0) -> Letterbox:
    rows, columns = frame.shape
    width, height = fitted_size(frame.shape, side_px, pixel_aspect)
    batch = np.zeros((1, 1, side_px, side_px), np.float32)
    batch[0, 0, :height, :width] = standardise(resize(frame, width, height))
    return Letterbox(batch, (width, height), np.array([width / columns, height / rows]))


def outline(mask: NDArray[np.uint8]) -> Outline:
    """The polygon around a mask's largest piece, between the pixels in it and those next to it."""
    # OpenCV traces through pixel centres. On a finer grid those lie close to the pixels' edges.
    fine = cv2.resize(mask, None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)
    contours = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    points = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 3.0, closed=True)
    if len(points) < 3:
        points = max(contours, key=cv2.contourArea)
    return tuple((x, y) for x, y in ((points[:, 0] + 0.5) / 4).tolist())


def read_map(image: Map, places: NDArray[np.complexfloating]) -> Map:
    """The values, of up to four channels, at places given as column + i row."""
    # OpenCV takes at most 32,767 places a row.
    if places.ndim == 1 and len(places) > MAP_PX**2 // 4:
        return np.concatenate([read_map(image, part) for part in np.array_split(places, 8)])
    where = np.ascontiguousarray(np.atleast_2d(places), np.complex64)
    pairs = where.view(np.float32).reshape(*where.shape, 2)
    values = cv2.remap(image, pairs, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(values, np.float32).reshape(*places.shape, *image.shape[2:])
