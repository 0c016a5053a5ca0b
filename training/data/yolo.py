"""YOLO sets: images/ beside labels/, with a line for each box or polygon.

A line is `class x y width height` or `class x1 y1 x2 y2 x3 y3 ...`, from 0 to 1. A classes.txt or
obj.names can stand in for data.yaml, whose splits may name folders or lists of images.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from training.data.classes import seeks_lesions
from training.data.images import image_shape, is_image
from training.data.raster import Shape, rectangle
from training.data.reading import Gathering, Label, lines_of, visible_files
from training.data.sample import DataError, Note, Split

_SPLIT_KEYS: dict[str, Split] = {"train": "train", "val": "val", "valid": "val", "test": "test"}
_ROUNDING = 0.01
"""How far past the image, as a share of its side, exporters let a point stray."""


def read_yolo(reading: Gathering) -> None:
    found = _description(reading.files)
    if found is None:
        return
    file, description = found
    names = description["names"]
    if not isinstance(names, dict | list):
        raise DataError(f"{file}: names must be a list of class names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    kinds = reading.kinds({str(key): str(name).strip() for key, name in pairs}, file)
    images = list(_listed_images(file, description)) or [
        (reading.split_of(path.parent), path) for path in reading.files if is_image(path)
    ]
    label_files = {path: _label_file(path) for _, path in images}
    claimed = {file for file in label_files.values() if file}
    if not claimed:
        return
    for folder in sorted({file.parent for file in claimed}):
        for stray in sorted(set(folder.glob("[!.]*.[tT][xX][tT]")) - claimed):
            if stray.name != "classes.txt":
                reading.notes.append(
                    Note("Label files without an image", str(reading.relative(stray)))
                )

    frames = []
    for split, path in images:
        with reading.frame(path):
            label_file = label_files[path]
            if not label_file:
                topic = "Images without a label file, taken to show nothing"
                reading.notes.append(Note(topic, str(reading.relative(path))))
            lines = lines_of(label_file) if label_file else []
            shape = image_shape(path)
            labels = [label for line in lines if (label := _label(line, kinds, shape))]
            frames.append((split, path, labels))
    seeks = seeks_lesions({label.kind for *_, labels in frames for label in labels}, kinds.values())
    for split, path, labels in frames:
        with reading.frame(path):
            reading.add(split, path, labels, seeks)


def _description(files: list[Path]) -> tuple[Path, dict[str, Any]] | None:
    for file in files:
        if file.suffix.lower() in (".yaml", ".yml"):
            try:
                content = yaml.safe_load(file.read_bytes())
            except yaml.YAMLError as error:
                raise DataError(f"{file} is not valid YAML: {error}") from error
            if isinstance(content, dict) and "names" in content:
                return file, content
    for file in files:
        if file.name in ("classes.txt", "obj.names"):
            return file, {"names": lines_of(file)}
    return None


def _listed_images(file: Path, description: dict[str, Any]) -> Iterator[tuple[Split, Path]]:
    # `path` often names the machine that the set was made on, so it is tried last.
    bases = [file.parent, file.parent / str(description.get("path") or "")]
    for key, split in _SPLIT_KEYS.items():
        entries = description.get(key) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            # Roboflow writes ../train/images for a folder that lies beside the file.
            name = str(entry).replace("\\", "/")
            places = [base / text for text in (name.removeprefix("../"), name) for base in bases]
            place = next((place for place in places if place.exists()), None)
            if place is None and split == "test":
                continue
            if place is None:
                raise DataError(f"{file}: {key} names {entry}, which does not exist")
            if place.is_dir():
                yield from ((split, path) for path in visible_files(place) if is_image(path))
            else:
                yield from ((split, place.parent / line) for line in lines_of(place))


def _label_file(image: Path) -> Path | None:
    head, _, tail = image.absolute().as_posix().rpartition("/images/")
    places = (Path(head, "labels", tail), image)
    files = (place.with_suffix(suffix) for place in places for suffix in (".txt", ".TXT"))
    return next((file for file in files if file.is_file()), None)


def _label(line: str, kinds: dict[str, str | None], shape: Shape) -> Label | None:
    try:
        index, *values = map(float, line.split())
    except ValueError:
        raise ValueError(f"{line[:40]!r} is not numbers with spaces between them") from None
    if f"{index:g}" not in kinds:
        raise ValueError(f"class {index:g} is not listed")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"{line[:40]!r} is neither a box nor a polygon")
    points = np.reshape(values, (-1, 2))
    if points.min() < -_ROUNDING or points.max() > 1 + _ROUNDING:
        raise ValueError(f"{line[:40]!r} has coordinates outside 0 to 1")
    points *= shape[::-1]
    kind = kinds[f"{index:g}"]
    if kind is None:
        return None
    if len(points) > 2:
        return Label(kind, (points,))
    centre, size = points
    return Label(kind, (rectangle(*(centre - size / 2), *(centre + size / 2)),), is_box=True)
