"""Blanks what lies behind a display shutter or a collimator blade."""

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from dicom_node.reading.header import functional_group, number, numbers
from engine.findings.run import Frame

MIN_OPEN_SHARE = 0.05
"""An opening smaller than this is a placeholder, such as four edges of zero."""
SIDES = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
SHUTTER_KEYWORDS = {
    "RECTANGULAR": [f"Shutter{side}Edge" for side in SIDES],
    "CIRCULAR": ["CenterOfCircularShutter", "RadiusOfCircularShutter"],
    "POLYGONAL": ["VerticesOfThePolygonalShutter"],
}


def hidden_area(
    header: Dataset, rows: int, columns: int, pixel_aspect: float
) -> NDArray[np.bool_] | None:
    hidden = np.zeros((rows, columns), bool)
    for device, group in (
        ("Shutter", "FrameDisplayShutterSequence"),
        ("Collimator", "CollimatorShapeSequence"),
    ):
        item = functional_group(header, group)
        for shape in SHUTTER_KEYWORDS:
            if shape in (item.get(f"{device}Shape") or ()):
                opening = _opening(item, device, shape, rows, columns, pixel_aspect)
                if opening is not None and (opening & ~hidden).mean() >= MIN_OPEN_SHARE:
                    hidden |= ~opening
    return hidden if hidden.any() else None


def stated_shutter(header: Dataset) -> Dataset:
    """The attributes of the display shutter's shapes that are whole and are no placeholders."""
    stated, shutter, shapes = functional_group(header, "FrameDisplayShutterSequence"), Dataset(), []
    for shape, keywords in SHUTTER_KEYWORDS.items():
        if shape in (stated.get("ShutterShape") or ()):
            opening = _opening(stated, "Shutter", shape, header.Rows, header.Columns, 1)
            if opening is not None and opening.mean() >= MIN_OPEN_SHARE:
                shapes.append(shape)
                for keyword in keywords:
                    setattr(shutter, keyword, [round(x) for x in numbers(stated, keyword)])
    if shapes:
        shutter.ShutterShape = shapes
    return shutter


def _opening(
    item: Dataset, device: str, shape: str, rows: int, columns: int, pixel_aspect: float
) -> NDArray[np.bool_] | None:
    y, x = np.ogrid[1 : rows + 1, 1 : columns + 1]
    if shape == "RECTANGULAR":
        edges = [edge for side in SIDES for edge in numbers(item, f"{device}{side}Edge")]
        if len(edges) != 4:
            return None
        left, right, top, bottom = edges
        return ((x >= left) & (x <= right)) & ((y >= top) & (y <= bottom))
    if shape == "CIRCULAR":
        centre = numbers(item, f"CenterOfCircular{device}")
        radius = number(item, f"RadiusOfCircular{device}")
        if len(centre) != 2 or radius is None:
            return None
        return np.hypot((y - centre[0]) * pixel_aspect, x - centre[1]) <= radius
    vertices = numbers(item, f"VerticesOfThePolygonal{device}")
    if len(vertices) < 6 or len(vertices) % 2:
        return None
    corners = np.clip(vertices, -(1 << 14), 1 << 14).reshape(-1, 2)[:, ::-1] - 1
    return cv2.fillPoly(np.zeros((rows, columns), np.uint8), [corners.astype(np.int32)], (1,)) > 0


def blank(frame: Frame, hidden: NDArray[np.bool_]) -> None:
    """Fills with the frame's usual grey: a narrow black border would look like a vessel."""
    step = max(min(frame.shape) // 64, 1)
    seen = frame[::step, ::step][~hidden[::step, ::step]]
    np.copyto(frame, np.median(seen) if seen.size else np.float32(0.5), where=hidden)
