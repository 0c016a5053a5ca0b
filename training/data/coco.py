"""COCO instance files, ARCADE's among them (Popov et al., Sci Data 11:20, 2024).

Every ARCADE frame has a lesion, so its few frames without labels are left out, not taken as normal.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from engine.arteries import SEGMENTS
from training.data.classes import LESION, seeks_lesions
from training.data.images import image_shape
from training.data.raster import Shape, rectangle, trace
from training.data.reading import FRAME_OF_RUN, Gathering, Label, check_stated_size
from training.data.sample import DataError, Note

ARCADE = "ARCADE"
REJECTED = "not a stenosis"
"""The category of the lesions that a reviewer has rejected, in a set that the node exports."""


def read_coco(reading: Gathering) -> None:
    for file, coco in reading.json_files("images"):
        try:
            _read_file(reading, file, coco)
        except KeyError as error:
            raise DataError(f"{file} is not COCO: {error} is missing") from error
        except (TypeError, AttributeError) as error:
            raise DataError(f"{file} is not COCO: {error}") from error


def _read_file(reading: Gathering, file: Path, coco: dict[str, Any]) -> None:
    names = {str(entry["id"]): str(entry["name"]).strip() for entry in coco["categories"]}
    denials = {key for key, name in names.items() if name == REJECTED}
    kinds = reading.kinds({key: x for key, x in names.items() if key not in denials}, file)
    images = {str(image["id"]): image for image in coco["images"]}
    if len(images) < len(coco["images"]):
        raise DataError(f"{file}: two images share an id, so their labels cannot be told apart")
    by_image = defaultdict(list)
    for annotation in coco["annotations"]:
        by_image[str(annotation["image_id"])].append(annotation)
    for unknown in sorted(by_image.keys() - images.keys()):
        reading.fault(file, f"labels refer to image id {unknown}, which is not listed")
    used = {kinds.get(str(annotation["category_id"])) for annotation in coco["annotations"]}
    seeks = seeks_lesions(used, kinds.values())
    task = file.absolute().parent.parent.parent.name
    arcade = task in ("stenosis", "syntax") and set(SEGMENTS) <= set(names.values())
    if arcade:
        reading.name = ARCADE

    paths = {key: image["file_name"].replace("\\", "/") for key, image in images.items()}
    base = _image_folder(file, list(paths.values()))
    for key in sorted(images, key=paths.__getitem__):
        path = base / paths[key]
        if arcade and not by_image[key]:
            # Every ARCADE frame has a lesion, so this one has lost its labels.
            reading.notes.append(
                Note("Frames without labels, left out", str(reading.relative(path)))
            )
            continue
        with reading.frame(path):
            frame_index = None
            if not path.exists() and any(map(FRAME_OF_RUN.fullmatch, (path.name, path.stem))):
                path, frame_index = reading.locate(file, [paths[key]])
            shape = image_shape(path)
            check_stated_size(shape, images[key].get("width"), images[key].get("height"))
            labels, rejected = [], []
            for annotation in by_image[key]:
                category = str(annotation["category_id"])
                if category in denials:
                    rejected.append(_label(LESION, annotation, shape))
                elif category not in kinds:
                    raise ValueError(f"category {category} is not listed")
                elif kind := kinds[category]:
                    labels.append(_label(kind, annotation, shape))
            patient = str(images[key].get("patient") or "")
            split = reading.split_of(file)
            reading.add(
                split, path, labels, seeks, patient, frame_index=frame_index, rejected=rejected
            )


def _image_folder(file: Path, names: list[str]) -> Path:
    """COCO does not say what file names are relative to, and every exporter has its own habit."""
    split = file.stem.split("_")[-1]
    candidates = [
        parent / child
        for parent in (file.parent, file.parent.parent)
        for child in (f"images/{split}", f"{split}/images", split, "images", "data", "")
        if (parent / child).is_dir()
    ]
    return max(candidates, key=lambda base: sum((base / name).is_file() for name in names[:50]))


def _label(kind: str, annotation: dict[str, Any], shape: Shape) -> Label:
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        from pycocotools import mask as rle

        if tuple(outline["size"]) != shape:
            raise ValueError("a run-length mask is not the size of its image")
        if isinstance(outline["counts"], list):
            if sum(outline["counts"]) != shape[0] * shape[1]:
                raise ValueError("a mask's run lengths do not add up to its size")
            outline = rle.frPyObjects(outline, *shape)
        return Label(kind, trace(rle.decode(outline) > 0))
    if outline and outline != [[]]:
        parts = [np.array(part, float) for part in outline]
        if any(part.ndim != 1 or part.size % 2 for part in parts):
            raise ValueError("a segmentation is not a list of [x, y, x, y, ...] lists")
        return Label(kind, tuple(part.reshape(-1, 2) for part in parts))
    x, y, width, height = map(float, annotation["bbox"])
    if width <= 0 or height <= 0:
        raise ValueError("a box has no width or no height")
    return Label(kind, (rectangle(x, y, x + width, y + height),), is_box=True)
