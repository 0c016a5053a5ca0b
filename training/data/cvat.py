"""CVAT's own XML, for images and for video: one file for a whole task."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath
from xml.etree.ElementTree import Element

import numpy as np

from training.data.drawings import (
    Drawing,
    Mark,
    Outline,
    add_drawings,
    box_around,
    ellipse,
    grouped,
    no_area,
    placed,
)
from training.data.reading import Gathering, split_named


def read_cvat(reading: Gathering) -> None:
    drawings: list[Drawing] = []
    for file, root in reading.xml_files("annotations"):
        with reading.frame(file):
            drawings += [*_images(file, root), *_tracked_frames(file, root)]
    add_drawings(reading, drawings)


def _images(file: Path, root: Element) -> Iterator[Drawing]:
    """An export lists every frame of a video, so one without a shape may just be unlabelled."""
    tasks = [*root.iterfind("meta//task"), *root.iterfind("meta/job")]
    of_videos = {task.findtext("id") for task in tasks if task.findtext("mode") == "interpolation"}
    for image in root.iterfind("image"):
        marks = grouped(_mark(shape, shape) for shape in image if shape.tag != "tag")
        name, subset = image.attrib["name"], image.get("subset", "")
        names, size = [f"{subset}/{name}"], (image.get("width"), image.get("height"))
        if image.get("task_id") in of_videos or (of_videos and len(tasks) == 1):
            if not marks:
                continue
            names += _in_video(root, int(image.attrib["id"])) if len(tasks) == 1 else []
        yield Drawing(file, names, marks, size, split_named(subset))


def _tracked_frames(file: Path, root: Element) -> Iterator[Drawing]:
    """Only the frames that a track passes through are known to have been looked at."""
    marks = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            # A skeleton's track holds the tracks of its points.
            if shape.tag != "track" and shape.get("outside") != "1":
                marks[int(shape.attrib["frame"])].append(_mark(track, shape))
    if marks and len(root.findall("meta//task")) > 1:
        raise ValueError("it holds the tracks of several videos; export each task by itself")
    size = root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height")
    for index in sorted(marks):
        names = [*_in_video(root, index), f"frame_{index:06}"]
        yield Drawing(file, names, grouped(marks[index]), size)


def _in_video(root: Element, index: int) -> list[str]:
    """What the frame is called where the video lies in the folder, in place of pictures."""
    videos = (source.text or "" for source in root.iterfind("meta//source"))
    return [f"{PurePath(video).stem}_frame{index + 1}" for video in videos]


def _mark(labelled: Element, shape: Element) -> tuple[Mark, str | None]:
    return (labelled.attrib["label"].strip(), partial(_outline, shape)), labelled.get("group_id")


def _outline(shape: Element) -> Outline:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    if shape.tag == "polygon":
        points = [point.split(",") for point in shape.attrib["points"].split(";")]
        return (np.array(points, float),), False
    if shape.tag == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        runs = np.array(shape.attrib["rle"].split(","), int)
        if runs.sum() != width * height or width * height > 1 << 26:
            raise ValueError("a mask's run lengths do not add up to its size")
        return placed(np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(-1, width), left, top)
    if shape.tag == "box":
        (outline,), _ = box_around(np.reshape(numbers("xtl", "ytl", "xbr", "ybr"), (2, 2)))
    elif shape.tag == "ellipse":
        outline = ellipse(numbers("cx", "cy"), numbers("rx", "ry"))
    else:
        raise no_area(shape.tag)
    angle, centre = np.radians(float(shape.get("rotation", 0))), outline.mean(axis=0)
    turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return (centre + (outline - centre) @ turn,), True
