"""Image and mask folders: images/ beside lesions/, vessels/ or masks/."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from engine.arteries import SEGMENTS
from training.data.classes import LESION, VESSEL, kind_of
from training.data.images import image_shape, is_image, is_still
from training.data.raster import Mask, Polygon, Shape, trace
from training.data.reading import FRAME_OF_RUN, Gathering, Label, lines_of
from training.data.sample import DataError, Note

_Key = tuple[str, ...]
"""An image's or a mask's path, without its suffix or the folder that tells them apart."""

# The median of a mask's longest part, over the frame's side, tells the two kinds apart.
_LONGEST_LESION = 0.35
_SHORTEST_TREE = 0.5
_MOST_NUMBERED = len(SEGMENTS) + 1
"""A mask with more values than there are segments has soft edges."""
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_MASK_FOLDERS = (
    "masks",
    "mask",
    "labels",
    "gt",
    "annotations",
    "segmentationclass",
    "segmentationclasspng",
)
_MASK_ENDING = re.compile(r"[-_](mask|seg|gt|label)$")

_Colours = dict[tuple[int, ...], str | None]
"""The kind of label that each colour of a mask stands for, or each index of its palette."""


def read_folders(reading: Gathering) -> None:
    images, masks = _sorted_out(reading)
    if not images:
        return
    colours = _colours(reading)
    frames: dict[_Key, tuple[Path, int | None]] = {key: (x, None) for key, x in images.items()}
    traced: dict[str, dict[_Key, list[tuple[str | None, Polygon]]]] = {name: {} for name in masks}
    extents = defaultdict(list)
    for name, files in masks.items():
        for key, path in files.items():
            with reading.frame(path):
                frames[key] = _frame_of(key, images)
                shape = image_shape(frames[key][0])
                traced[name][key] = parts = _outlines(path, shape, colours)
                if parts:
                    extents[name].append(
                        max(np.ptp(p, axis=0).max() for _, p in parts) / max(shape)
                    )
    kinds = {name: _kind(reading, name, extents[name], colours) for name in masks}
    for key, (path, frame_index) in frames.items():
        drawn = [name for name in kinds if key in masks[name]]
        if any(key not in traced[name] for name in drawn):
            continue
        labels = [
            Label(kind or kinds[name], (part,))
            for name in drawn
            for kind, part in traced[name][key]
        ]
        with reading.frame(path):
            if drawn or is_still(path):
                seeks = any(kinds[name] == LESION for name in drawn)
                split = reading.listed_split(path) or reading.split_of(path.parent)
                reading.add(split, path, labels, seeks, frame_index=frame_index)


def _sorted_out(reading: Gathering) -> tuple[dict[_Key, Path], dict[str, dict[_Key, Path]]]:
    """The images, and the masks by their folder's name."""
    images: dict[_Key, Path] = {}
    masks: dict[str, dict[_Key, Path]] = defaultdict(dict)
    loose = []
    for path in filter(is_image, reading.files):
        *parents, _ = reading.relative(path).parts
        stem = _MASK_ENDING.sub("", (path.name if path.suffix[1:].isdigit() else path.stem).lower())
        for depth, name in reversed(list(enumerate(parents))):
            key = (*parents[:depth], *parents[depth + 1 :], stem)
            if name.lower() in _IMAGE_FOLDERS:
                _enter(images, key, path)
                break
            if name.lower() in (*_MASK_FOLDERS, *reading.classes) or kind_of(name):
                if reading.classes.get(name.lower(), True):
                    _enter(masks[name], key, path)
                break
        else:
            loose.append(((*parents, stem), path))
    if not images:
        # Each mask may lie beside its image instead, as a.png and a_mask.png.
        for key, path in loose:
            _enter(masks["masks"] if _MASK_ENDING.search(path.stem.lower()) else images, key, path)
    return images, masks


def _frame_of(key: _Key, images: dict[_Key, Path]) -> tuple[Path, int | None]:
    if key in images:
        return images[key], None
    parts = FRAME_OF_RUN.fullmatch(key[-1])
    if not parts or not (run := images.get((*key[:-1], parts[1]))):
        raise ValueError("no image has this mask's name")
    return run, int(parts[2]) - 1


def _colours(reading: Gathering) -> _Colours:
    """From the labelmap.txt that CVAT writes with masks, whose lines begin `name:R,G,B:`."""
    files = {file.name: file for file in reading.files}
    if (file := files.get("labelmap.txt")) is None:
        return _indices(reading, files["class_names.txt"]) if "class_names.txt" in files else {}
    names = {}
    for line in lines_of(file):
        if parts := re.match(r"([^#].*?): *(\d+, *\d+, *\d+) *:", line):
            names[parts[2]] = parts[1].strip()
        elif not line.startswith("#"):
            raise DataError(f"{file}: {line[:40]!r} does not begin with name:R,G,B:")
    names = {colour: name for colour, name in names.items() if name != "background"}
    kinds = reading.kinds(names, file)
    return {tuple(map(int, colour.split(","))): kind for colour, kind in kinds.items()}


def _indices(reading: Gathering, file: Path) -> _Colours:
    """From the class_names.txt that LabelMe writes with masks, whose first line is background."""
    names = {str(index): name for index, name in enumerate(lines_of(file)) if index}
    return {(int(index),): kind for index, kind in reading.kinds(names, file).items()}


def _enter(files: dict[_Key, Path], key: _Key, path: Path) -> None:
    if files.setdefault(key, path) != path:
        raise DataError(f"{files[key]} and {path} share a name, so masks cannot be matched")


def _outlines(path: Path, shape: Shape, colours: _Colours) -> list[tuple[str | None, Polygon]]:
    """Each patch, with its kind where its colour tells."""
    with Image.open(path) as image:
        is_jpeg = image.format == "JPEG"
        ImageOps.exif_transpose(image, in_place=True)
        if (image.height, image.width) != shape:
            raise ValueError("the mask is not the size of its image")
        if colours:
            by_index = len(next(iter(colours))) == 1
            if by_index and image.mode not in ("P", "L"):
                raise ValueError("class_names.txt numbers the classes, but the mask is in colour")
            pixels = np.atleast_3d(np.asarray(image if by_index else image.convert("RGB")))
            drawn = [(kind, (pixels == colour).all(axis=2)) for colour, kind in colours.items()]
            if np.ptp(pixels, axis=(0, 1)).any() and not any(mask.any() for _, mask in drawn):
                raise ValueError("none of the mask's values is in the list of classes")
            return [(kind, part) for kind, mask in drawn if kind for part in _patches(mask)]
        if image.mode in ("RGBA", "LA"):
            values = np.asarray(image, float)
            values = values[..., :-1].max(axis=2) * values[..., -1]
        else:
            values = np.atleast_3d(np.asarray(image)).max(axis=2)
        # JPEG and resizing scatter faint values around every edge; 1, 2, 3 may number the lesions.
        is_blurred = is_jpeg or len(np.unique(values)) > _MOST_NUMBERED
        mask = values > (values.max() / 2 if is_blurred else 0)
    return [(None, part) for part in _patches(mask)]


def _patches(mask: Mask) -> tuple[Polygon, ...]:
    if mask.mean() > 0.5:
        raise ValueError("the mask covers most of the frame; the background must be 0")
    return trace(mask)


def _kind(reading: Gathering, name: str, extents: list[float], colours: _Colours) -> str:
    if colours:
        return LESION if LESION in colours.values() else VESSEL
    if kind := reading.classes.get(name.lower()) or kind_of(name):
        return kind
    extent = np.median(extents or [0])
    if _LONGEST_LESION < extent < _SHORTEST_TREE:
        raise DataError(
            f"cannot tell what {name}/ marks; rename it to lesions/ or vessels/, "
            f"or give --class {name}=lesion"
        )
    kind = LESION if extent <= _LONGEST_LESION else VESSEL
    detail = f"{name}/ marks {kind}s, by their size; if not, rename it to lesions/ or vessels/"
    reading.notes.append(Note("Masks", detail))
    return kind
