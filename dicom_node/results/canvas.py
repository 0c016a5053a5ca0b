"""Smooth lines, text and magnified views on an RGB array."""

import struct
import textwrap
import zlib
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from dicom_node.results.style import TEXT, Colour

Pixels = NDArray[np.uint8]
SUBPIXEL_BITS = 4
_PNG_RGB, _PNG_LESS_ROW_ABOVE = 2, 2


@cache
def _font(size: int) -> Any:
    """Pillow's built-in font, so that the picture is the same on every machine."""
    return ImageFont.load_default(size)


@lru_cache(512)
def _lettering(words: str, size: int) -> NDArray[np.float32]:
    """Coverage from 0 to 1, with the baseline `size` rows down."""
    # Drawn large and reduced, and with wider spaces: small sizes of this font run words together.
    font, words = _font(2 * size), words.replace(" ", "  ")
    image = Image.new("L", (int(font.getlength(words)) + 2, size * 8 // 3))
    ImageDraw.Draw(image).text((0, 2 * size), words, 255, font, anchor="ls")
    return np.asarray(image.reduce(2), np.float32) / np.float32(255)


def text(
    page: Pixels, words: str, x: float, y: float, size: int, colour: Colour = TEXT, align: float = 0
) -> int:
    """`y` is the baseline; `align` is 0 for left, 0.5 for centred, 1 for right. Gives the end."""
    coverage = _lettering(words, size)
    height, width = coverage.shape
    left, top = max(round(x - align * width), 0), max(round(y) - size, 0)
    under = page[top : top + height, left : left + width]
    if under.size:
        weights = np.ascontiguousarray(coverage[: under.shape[0], : under.shape[1]])
        ink = np.empty_like(under)
        paint(ink, colour)
        under[:] = cv2.blendLinear(ink, under, weights, 1 - weights)
    return left + width


def paragraph(page: Pixels, words: str, x: int, y: int, size: int, colour: Colour = TEXT) -> int:
    """Wraps to the page's width, and gives the next baseline."""
    for row in textwrap.wrap(words, int((page.shape[1] - x - 16) / (0.5 * size))):
        text(page, row, x, y, size, colour)
        y += size * 3 // 2
    return y


def paint(area: Pixels, colour: Colour) -> None:
    cv2.rectangle(area, (0, 0), area.shape[1::-1], colour, cv2.FILLED)


def as_png(page: Pixels) -> bytes:
    """OpenCV and libpng use zlib, which takes twice as long as libdeflate and compresses less."""
    height, width, _ = page.shape
    lines = page.reshape(height, -1)
    filtered = np.full((height, 1 + 3 * width), _PNG_LESS_ROW_ABOVE, np.uint8)
    filtered[0, 1:] = lines[0]
    np.subtract(lines[1:], lines[:-1], out=filtered[1:, 1:])
    chunks = (
        b"IHDR" + struct.pack(">2I2B3x", width, height, 8, _PNG_RGB),
        b"IDAT" + imagecodecs.deflate_encode(filtered.tobytes(), level=1),
        b"IEND",
    )
    framed = ((len(x) - 4).to_bytes(4) + x + zlib.crc32(x).to_bytes(4) for x in chunks)
    return b"".join((b"\x89PNG\r\n\x1a\n", *framed))


def _fixed(points: ArrayLike) -> NDArray[np.int32]:
    # OpenCV puts (0, 0) at the centre of the first pixel, and we put it at the corner.
    return np.rint((np.asarray(points) - 0.5) * (1 << SUBPIXEL_BITS)).astype(np.int32)


def line(
    page: Pixels, points: ArrayLike, colour: Colour, width: int = 1, closed: bool = False
) -> None:
    cv2.polylines(page, [_fixed(points)], closed, colour, width, cv2.LINE_AA, SUBPIXEL_BITS)


def polygon(page: Pixels, points: ArrayLike, colour: Colour) -> None:
    cv2.fillPoly(page, [_fixed(points)], colour, cv2.LINE_AA, SUBPIXEL_BITS)


def disc(page: Pixels, x: float, y: float, radius: int, colour: Colour) -> None:
    cv2.circle(page, (round(x), round(y)), radius, colour, cv2.FILLED, cv2.LINE_AA)


@dataclass(frozen=True)
class View:
    """Part of a frame, drawn into an area of the page."""

    area: Pixels
    origin: NDArray[np.float64]
    zoom: NDArray[np.float64]

    def place(self, points: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(points) - self.origin) * self.zoom


def show(area: Pixels, grey: Pixels, window: ArrayLike, *, stretch: bool = False) -> View:
    """Fills the area with the pixels x0, y0, x1, y1 of a frame."""
    x0, y0, x1, y1 = np.asarray(window, int)
    part = grey[y0:y1, x0:x1]
    height, width, _ = area.shape
    method = cv2.INTER_AREA if width < part.shape[1] else cv2.INTER_CUBIC
    shown = cv2.resize(part, (width, height), interpolation=method)
    if stretch:
        cv2.normalize(shown, shown, 20, 215, cv2.NORM_MINMAX)
    area[:] = cv2.cvtColor(shown, cv2.COLOR_GRAY2RGB)
    return View(area, np.array([x0, y0], float), np.array([width / (x1 - x0), height / (y1 - y0)]))
