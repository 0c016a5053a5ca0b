"""Image and mask folders: images/ beside lesions/, vessels/ or masks/."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from training.data.raster import Polygon, Shape, trace
from training.data.reading import LESION, VESSEL, Label, Reading, image_shape, is_image, kind_of
from training.data.sample import DataError, Note

_Key = tuple[str, ...]
"""An image's or a mask's path, without its suffix or the folder that tells them apart."""

# The median of a mask's longest part, over the frame's side, tells the two kinds apart.
_LONGEST_LESION = 0.35
_SHORTEST_TREE = 0.5


def read_folders(reading: Reading) -> None:
    images: dict[_Key, Path] = {}
    masks: dict[str, dict[_Key, Path]] = defaultdict(dict)
    for path in filter(is_image, reading.files):
        *parents, _ = reading.relative(path).parts
        for depth, name in reversed(list(enumerate(parents))):
            stem = re.sub(r"[-_](mask|seg|gt|label)$", "", path.stem.lower())
            key = (*parents[:depth], *parents[depth + 1 :], stem)
            if name.lower() == "images":
                _enter(images, key, path)
                break
            if name.lower() in ("masks", "labels") or kind_of(name):
                _enter(masks[name], key, path)
                break
    if not images:
        return
    traced: dict[str, dict[_Key, tuple[Polygon, ...]]] = {name: {} for name in masks}
    extents = defaultdict(list)
    for name, files in masks.items():
        for key, path in files.items():
            with reading.frame(path):
                if key not in images:
                    raise ValueError("no image has this mask's name")
                shape = image_shape(images[key])
                traced[name][key] = parts = _outlines(path, shape)
                if parts:
                    extents[name].append(max(np.ptp(p, axis=0).max() for p in parts) / max(shape))
    kinds = {name: kind_of(name) or _guess(reading, name, extents[name]) for name in masks}
    for key, path in images.items():
        drawn = [name for name in kinds if key in masks[name]]
        if any(key not in traced[name] for name in drawn):
            continue
        labels = [Label(kinds[name], (part,)) for name in drawn for part in traced[name][key]]
        with reading.frame(path):
            seeks = any(kinds[name] == LESION for name in drawn)
            reading.add(reading.split_of(path.parent), path, labels, seeks)


def _enter(files: dict[_Key, Path], key: _Key, path: Path) -> None:
    if files.setdefault(key, path) != path:
        raise DataError(f"{files[key]} and {path} share a name, so masks cannot be matched")


def _outlines(path: Path, shape: Shape) -> tuple[Polygon, ...]:
    with Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if (image.height, image.width) != shape:
            raise ValueError("the mask is not the size of its image")
        if image.mode in ("RGBA", "LA"):
            values = np.asarray(image, float)
            values = values[..., :-1].max(axis=2) * values[..., -1]
        else:
            values = np.atleast_3d(np.asarray(image)).max(axis=2)
        # JPEG scatters faint values around every edge; elsewhere 1, 2, 3 may number the lesions.
        mask = values > (values.max() / 2 if image.format == "JPEG" else 0)
    if mask.mean() > 0.5:
        raise ValueError("the mask covers most of the frame; the background must be 0")
    return trace(mask)


def _guess(reading: Reading, name: str, extents: list[float]) -> str:
    extent = np.median(extents or [0])
    if _LONGEST_LESION < extent < _SHORTEST_TREE:
        raise DataError(f"cannot tell what {name}/ marks; rename it to lesions/ or vessels/")
    kind = LESION if extent <= _LONGEST_LESION else VESSEL
    detail = f"{name}/ marks {kind}s, by their size; if not, rename it to lesions/ or vessels/"
    reading.notes.append(Note("Masks", detail))
    return kind
