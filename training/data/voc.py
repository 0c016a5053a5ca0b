"""Pascal VOC and LabelMe's older XML: a file for each image.

The Kemerovo set is published so (Danilov et al., Sci Rep 11:7582, 2021).
"""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from training.data.drawings import Drawing, Outline, add_drawings, box_around
from training.data.reading import Gathering

_KEMEROVO_NAME = re.compile(r"14_(\d+)_\d+_\d+")


def read_voc(reading: Gathering) -> None:
    drawings = []
    for file, root in reading.xml_files("annotation"):
        objects = [x for x in root.iterfind("object") if _text(x, "deleted") != "1"]
        marks = [(_text(x, "name"), partial(_outline, x)) for x in objects]
        size = (
            _text(root, "size/width") or _text(root, "imagesize/ncols"),
            _text(root, "size/height") or _text(root, "imagesize/nrows"),
        )
        # Renaming a pair of files leaves the old name inside the label.
        stated = _text(root, "filename")
        names = [stated] if Path(stated).stem == file.stem else [file.name, stated]
        drawings.append(Drawing(file, names, marks, size, reading.listed_split(file)))
    if drawings and all(_KEMEROVO_NAME.fullmatch(drawing.file.stem) for drawing in drawings):
        reading.name, drawings = "Kemerovo", _as_kemerovo(reading, drawings)
    add_drawings(reading, drawings)


def _as_kemerovo(reading: Gathering, drawings: list[Drawing]) -> list[Drawing]:
    """One lesion is boxed in a run, and the published split is by frame, so it is made anew."""
    patients = [str(int(drawing.file.stem.split("_")[1])) for drawing in drawings]
    splits = defaultdict(set)
    for patient, drawing in zip(patients, drawings, strict=True):
        splits[patient].add(drawing.split or reading.split_of(drawing.file.parent))
    by_frame = any(len(found) > 1 for found in splits.values())
    return [
        replace(x, patient=patient, all_marked=False, split="train" if by_frame else x.split)
        for patient, x in zip(patients, drawings, strict=True)
    ]


def _text(parent: Element, path: str) -> str:
    return (parent.findtext(path) or "").strip()


def _outline(thing: Element) -> Outline:
    polygon = thing.find("polygon")
    if polygon is None:
        corners = [_text(thing, f"bndbox/{name}") for name in ("xmin", "ymin", "xmax", "ymax")]
        if not all(corners):
            raise ValueError("an object has neither a whole bndbox nor a polygon")
        return box_around(np.array(corners, float).reshape(2, 2))
    # LabelMe writes x and y inside each pt, and Roboflow x1, y1, x2 and so on.
    xs, ys = ([x.text for x in polygon.iter() if re.fullmatch(rf"{a}\d*", x.tag)] for a in "xy")
    points = np.array([xs, ys], float).T
    return box_around(points) if _text(thing, "type") == "bounding_box" else ((points,), False)
