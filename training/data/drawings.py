"""What the files of labelling tools come down to: an image's name, and named shapes on it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from training.data.classes import LESION
from training.data.images import image_shape, is_image
from training.data.raster import Mask, Polygon, rectangle, trace
from training.data.reading import Gathering, Label, check_stated_size
from training.data.sample import Note, Region, Split

Outline = tuple[Region, bool]
"""The polygons, and whether they are only a box."""
Mark = tuple[str, Callable[[], Outline]]
"""A class with its shape, which is read only if the class is learned."""


@dataclass(frozen=True)
class Drawing:
    file: Path
    image_names: Sequence[str]
    """What the image may be called, likeliest first."""
    marks: Sequence[Mark]
    size: tuple[object, object] = (None, None)
    """The width and height that the labels were drawn at."""
    split: Split | None = None
    patient: str | None = None
    all_marked: bool = True


def add_drawings(reading: Gathering, drawings: Sequence[Drawing]) -> None:
    names = {name: name for drawing in drawings for name, _ in drawing.marks}
    if not names:
        return
    kinds = reading.kinds(names, reading.folder)
    seen = set()
    for drawing in drawings:
        with reading.frame(drawing.file):
            path, frame_index = reading.locate(drawing.file, drawing.image_names)
            seen.add(path)
            check_stated_size(image_shape(path), *drawing.size)
            if not all(name for name, _ in drawing.marks):
                raise ValueError("a shape has no class")
            labels = [Label(kind, *read()) for name, read in drawing.marks if (kind := kinds[name])]
            split = drawing.split or reading.split_of(path.parent, drawing.file.parent)
            reading.add(
                split,
                path,
                labels,
                LESION in kinds.values(),
                drawing.patient,
                drawing.all_marked,
                frame_index,
            )
    folders = {path.parent for path in seen}
    for path in reading.files:
        # These tools save nothing for an image that nobody opened, so it is not known to be normal.
        if path.parent in folders and path not in seen and is_image(path):
            topic = "Images without a label file, left out"
            reading.notes.append(Note(topic, str(reading.relative(path))))


def grouped(shapes: Iterable[tuple[Mark, object]]) -> list[Mark]:
    """Each mark comes with its group, or None. A group's shapes are the parts of one thing."""
    groups = defaultdict(list)
    for number, ((name, read), group) in enumerate(shapes):
        groups[name, number if group is None else f"group {group}"].append(read)
    return [(name, partial(_joined, parts)) for (name, _), parts in groups.items()]


def _joined(parts: list[Callable[[], Outline]]) -> Outline:
    regions, boxes = zip(*(read() for read in parts), strict=True)
    return sum(regions, ()), any(boxes)


def box_around(points: Polygon) -> Outline:
    (x0, y0), (x1, y1) = points.min(axis=0), points.max(axis=0)
    return (rectangle(x0, y0, x1, y1),), True


def ellipse(centre: Sequence[float], radii: Sequence[float]) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    return np.array(centre) + np.array(radii) * np.column_stack([np.cos(angles), np.sin(angles)])


def placed(mask: Mask, left: float, top: float) -> Outline:
    return tuple(polygon + np.array([left, top]) for polygon in trace(mask)), False


def no_area(kind: object) -> ValueError:
    return ValueError(f"a {kind} encloses nothing; draw a polygon or a box")
