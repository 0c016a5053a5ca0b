"""LabelMe, and the tools that write its JSON: a file for each image."""

import base64
import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from training.data.drawings import (
    Drawing,
    Outline,
    add_drawings,
    box_around,
    ellipse,
    grouped,
    no_area,
    placed,
)
from training.data.reading import Gathering


def read_labelme(reading: Gathering) -> None:
    drawings = []
    for file, content in reading.json_files("shapes"):
        with reading.frame(file):
            drawings.append(_drawing(file, content))
    add_drawings(reading, drawings)


def _drawing(file: Path, content: dict[str, Any]) -> Drawing:
    marks = grouped(
        ((str(shape["label"] or "").strip(), partial(_outline, shape)), shape.get("group_id"))
        for shape in content["shapes"]
    )
    size = content.get("imageWidth"), content.get("imageHeight")
    return Drawing(file, [str(content.get("imagePath") or ""), file.name], marks, size)


def _outline(shape: dict[str, Any]) -> Outline:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError("a shape's points are not a list of [x, y] lists")
    if kind == "polygon":
        return (points,), False
    if kind in ("rectangle", "rotation", "oriented_rectangle"):
        return box_around(points)
    if kind == "circle":
        centre, edge = points
        return box_around(ellipse(centre, [float(np.hypot(*(edge - centre)))] * 2))
    if kind == "mask":
        with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as mask:
            return placed(np.asarray(mask.convert("L")) > 0, *points.min(axis=0).astype(int))
    raise no_area(kind)
