"""ARCADE (Popov et al., Sci Data 11:20, 2024): TASK/SPLIT/images and TASK/SPLIT/annotations."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from training.data.sample import Dataset, Sample
from training.data.twins import SAME_RUN, TWIN, fingerprints


def _read(folder: Path, task: str, split: str) -> list[Sample]:
    file = folder / task / split / "annotations" / f"{split}.json"
    if not file.is_file():
        return []
    coco = json.loads(file.read_bytes())
    labels = defaultdict(list)
    for label in coco["annotations"]:
        labels[label["image_id"]].append(label)
    samples = []
    for image in sorted(coco["images"], key=lambda image: image["file_name"]):
        found = labels[image["id"]]
        if not found:
            continue
        path = folder / task / split / "images" / image["file_name"]
        sample = Sample(path, f"{task}/{split}/{path.stem}", (image["height"], image["width"]))
        regions = tuple(
            tuple(np.reshape(part, (-1, 2)) for part in label["segmentation"]) for label in found
        )
        if task == "stenosis":
            samples.append(replace(sample, lesions=regions))
        else:
            segments = tuple(label["category_id"] - 1 for label in found)
            samples.append(replace(sample, vessels=regions, segments=segments))
    return samples


def read_arcade(folder: Path) -> Dataset:
    train, val = (
        _read(folder, "stenosis", split) + _read(folder, "syntax", split)
        for split in ("train", "val")
    )
    prints = fingerprints([sample.path for sample in train])
    leaks = (prints @ fingerprints([sample.path for sample in val]).T >= SAME_RUN).any(axis=1)
    firsts = (prints @ prints.T >= TWIN).argmax(axis=1)
    kept: dict[int, Sample] = {}
    for sample, first, leak in zip(train, firsts, leaks, strict=True):
        if not leak:
            twin = kept.setdefault(first, sample)
            if sample.has_vessels and not twin.has_vessels:
                kept[first] = replace(twin, vessels=sample.vessels, segments=sample.segments)
    return Dataset("ARCADE", tuple(kept.values()), tuple(val))
