"""Which runs enter the set, under which name and split, and the files that hold them."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dicom_node import records
from dicom_node.reading.source import open_source
from dicom_node.training_set.frames import Labelled, labelled_frames, may_show_text
from engine.errors import UnreadableError
from engine.findings import Analysis, Lesion
from engine.findings.wording import RESEARCH_USE
from storage.records import worklist
from storage.records.cohort import Cohort, reviewed_runs
from storage.schema import Row
from storage.store import Store

SPLITS = (*["train"] * 4, "val", "test")
"""A patient draws one by their number in the node, so that no later export moves them."""
STENOSIS, REJECTED = 1, 2
CATEGORIES = {STENOSIS: "stenosis", REJECTED: "not a stenosis"}


@dataclass
class Tally:
    frames: Counter[str] = field(default_factory=Counter)
    """By split."""
    patients: int = 0
    lesions: int = 0
    rejected: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """By what they are, in words."""


def write_training_set(store: Store, cohort: Cohort, folder: Path, with_text: bool) -> Tally:
    """`with_text` also takes the runs that may show text."""
    tally, by_patient = Tally(), defaultdict(list)
    for run in reviewed_runs(store, cohort):
        by_patient[_draw(run.patient_key)].append(run)
    listed: dict[str, dict[str, Any]] = defaultdict(_empty_coco)
    # The order of the draws hides that of arrival. Training patients are first.
    for draw in sorted(by_patient, key=lambda draw: (draw % len(SPLITS), draw)):
        # A set of very few patients must still have one to train on.
        split = SPLITS[draw % len(SPLITS)] if tally.patients else "train"
        patient, count = f"p{tally.patients + 1:04}", 0
        for run in sorted(by_patient[draw], key=lambda run: _draw(run.id)):
            for frame, aspect in _frames_of(store, run, with_text, tally.left_out):
                count += 1
                _write(frame, aspect, folder / split / f"{patient}_{count}.png", listed[split])
                listed[split]["images"][-1]["patient"] = patient
                tally.lesions += len(frame.lesions)
                tally.rejected += len(frame.rejected)
                tally.frames[split] += 1
        tally.patients += bool(count)
    for split, coco in listed.items():
        (folder / split / "annotations.json").write_text(json.dumps(coco))
    return tally


def _draw(number: int) -> int:
    return int.from_bytes(hashlib.sha256(str(number).encode()).digest())


def _frames_of(
    store: Store, run: Row, with_text: bool, left_out: Counter[str]
) -> Iterator[tuple[Labelled, float]]:
    """Each with its pixels' height over their width."""
    analysis = records.reviewed(store, run.id)
    if analysis is None or not _is_judged(store, run, analysis):
        left_out["runs that are not wholly reviewed, or are clear in a study that is not"] += 1
        return
    try:
        if not run.file:
            raise FileNotFoundError
        source = open_source(store.spool.path(run.file))
        if may_show_text(source) and not with_text:
            left_out["runs that may show a name or a date (--with-text takes them)"] += 1
            return
        frames = list(labelled_frames(source, analysis))
    except (FileNotFoundError, UnreadableError):
        left_out["runs whose pixels are gone (`angionode fetch` may bring them back)"] += 1
        return
    for frame in frames:
        if frame:
            yield frame, source.run.pixel_aspect
        else:
            left_out["frames with what may be text on a lesion"] += 1


def _is_judged(store: Store, run: Row, analysis: Analysis) -> bool:
    if analysis.lesions or analysis.rejected:
        return all(lesion.review for lesion in analysis.lesions)
    # No one need mark a lesion in every view, so only a clear study makes a run a normal one.
    study = worklist.of_studies(store, [run.study_key])[run.study_key]
    return bool(study.signed_by and not study.lesion_count and not study.left_out_count)


def _empty_coco() -> dict[str, Any]:
    categories = [{"id": key, "name": name} for key, name in CATEGORIES.items()]
    about = {"description": RESEARCH_USE}
    return {"info": about, "categories": categories, "images": [], "annotations": []}


def _write(frame: Labelled, pixel_aspect: float, path: Path, coco: dict[str, Any]) -> None:
    rows, width = frame.grey.shape
    # A PNG's pixels are taken to be square.
    height = round(rows * pixel_aspect)
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(frame.grey).resize((width, height)).save(path)
    image_id = len(coco["images"]) + 1
    coco["images"].append(
        {"id": image_id, "file_name": path.name, "width": width, "height": height}
    )
    for category, lesions in ((STENOSIS, frame.lesions), (REJECTED, frame.rejected)):
        for lesion in lesions:
            keys = {"id": len(coco["annotations"]) + 1, "image_id": image_id}
            label = _label(lesion, height / rows) | {"category_id": category}
            coco["annotations"].append(keys | label)


def _label(lesion: Lesion, stretch: float) -> dict[str, Any]:
    points = np.array(lesion.region) * (1, stretch)
    corner, size = points.min(axis=0), np.ptp(points, axis=0)
    x, y = points.T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    # Where no vessel could be traced, the region is only the box that a person drew.
    is_box = lesion.is_persons and np.isclose(area, size.prod()) and not lesion.measurement
    return {
        "segmentation": [] if is_box else [points.round(2).ravel().tolist()],
        "bbox": np.round([*corner, *size], 2).tolist(),
        "area": round(float(area), 2),
        "iscrowd": 0,
    }
