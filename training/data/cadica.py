"""CADICA as published: selectedVideos/pN/vN/input/ beside groundtruth/, with graded boxes.

A video without groundtruth/ gives normal frames: its selected ones, where it lists them. The set is
split by patient.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from training.data.classes import LESION
from training.data.drawings import Drawing, Outline, add_drawings, box_around
from training.data.images import is_still
from training.data.reading import Gathering, lines_of

_FRAME = re.compile(r"(p\d+)_v\d+_\d+")
_GRADE = re.compile(r"p\d+(_\d+)?")
_TOO_MILD = "p0_20"
"""Under 20%, far from anything that is reported as a lesion."""


def read_cadica(reading: Gathering) -> None:
    videos = defaultdict(list)
    for path in filter(is_still, reading.files):
        in_place = path.parent.name == "input" and "nonselectedVideos" not in path.parts
        if in_place and _FRAME.fullmatch(path.stem):
            videos[path.parent.parent].append(path)
    drawings = [x for video, frames in videos.items() for x in _drawings(reading, video, frames)]
    grades = {name for drawing in drawings for name, _ in drawing.marks if _GRADE.fullmatch(name)}
    if grades:
        reading.name = "CADICA"
        reading.usual = {grade: None if grade == _TOO_MILD else LESION for grade in grades}
        add_drawings(reading, drawings)


def _drawings(reading: Gathering, video: Path, frames: list[Path]) -> list[Drawing]:
    """A video with lesions is boxed only in the frames in which its arteries are filled."""
    labels = {file.stem: file for file in video.glob("groundtruth/*.txt")}
    chosen = {Path(x).stem for file in video.glob("*selectedFrames.txt") for x in lines_of(file)}
    patient = frames[0].stem.split("_")[0]
    if not labels and video.name in _listed(video.parent / "lesionVideos.txt"):
        reading.fault(video, "it is listed in lesionVideos.txt, and has no groundtruth")
        return []
    drawings = []
    for frame in frames:
        if file := labels.get(frame.stem):
            with reading.frame(file):
                marks = [_mark(line) for line in lines_of(file)]
                drawings.append(Drawing(file, [frame.name], marks, patient=patient))
        elif not labels and (frame.stem in chosen or not chosen):
            drawings.append(Drawing(frame, [frame.name], [], patient=patient))
    return drawings


def _listed(file: Path) -> list[str]:
    return lines_of(file) if file.is_file() else []


def _mark(line: str) -> tuple[str, Callable[[], Outline]]:
    try:
        *numbers, grade = line.split()
        x, y, width, height = map(float, numbers)
    except ValueError:
        raise ValueError(f"{line[:40]!r} is not x, y, width, height and a grade") from None
    return grade.lower(), partial(box_around, np.array([(x, y), (x + width, y + height)]))
