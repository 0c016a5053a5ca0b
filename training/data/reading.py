"""What the readers of every layout share: files, splits, class names and checks on labels."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from engine.arteries import SEGMENTS
from training.data.classes import HOW_TO_MAP, LESION, VESSEL, Classes, kind_of
from training.data.images import check_frame, image_shape, is_image, is_still, patient_of
from training.data.raster import Shape
from training.data.sample import DataError, Note, Region, Sample, Split

FRAME_OF_RUN = re.compile(r"(.+)_frame(\d+)", re.I)
"""How a label names one frame of a DICOM run or a clip, counted from 1."""

_SPLIT = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?![a-z])")
_DRAWN_FROM_LABELS = re.compile(r"masks?|segmentation(class|object)\w*|\w+visualization", re.I)
"""Folders in which tools put masks and previews, under the names of the images."""
_SPLITS: dict[int | None, Split] = {1: "train", 2: "val", 3: "test"}


@dataclass(frozen=True)
class Label:
    kind: str
    """LESION, VESSEL or one of SEGMENTS."""
    region: Region
    is_box: bool = False


@dataclass
class Gathering:
    """Collects the frames and notes of one folder."""

    folder: Path
    files: list[Path]
    name: str
    classes: Classes = field(default_factory=dict)
    """What the user says that classes mean."""
    usual: Classes = field(default_factory=dict)
    """What they mean in a published set."""
    frames: list[tuple[Split, Sample]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def relative(self, path: Path) -> Path:
        return Path(os.path.relpath(path, self.folder))

    def split_of(self, *paths: Path) -> Split:
        """By the first of the paths that names one; training where none does."""
        return next(filter(None, (split_named(str(self.relative(x))) for x in paths)), "train")

    def listed_split(self, path: Path) -> Split | None:
        """By Pascal VOC's lists of names, such as ImageSets/Main/val.txt."""
        return self._listed_splits.get(path.stem)

    @cached_property
    def _listed_splits(self) -> dict[str, Split]:
        return {
            PurePosixPath(name).name: split
            for file in self.files
            if "ImageSets" in file.parts and _SPLIT.fullmatch(file.stem.lower())
            if (split := split_named(file.stem))
            for name in lines_of(file)
        }

    def json_files(self, key: str) -> Iterator[tuple[Path, dict[str, Any]]]:
        for file in self.files:
            if file.suffix.lower() == ".json":
                try:
                    content = json.loads(file.read_bytes())
                except (ValueError, RecursionError) as error:
                    raise DataError(f"{file} is not valid JSON: {error}") from error
                if isinstance(content, dict) and key in content:
                    yield file, content

    def xml_files(self, tag: str) -> Iterator[tuple[Path, ElementTree.Element]]:
        for file in self.files:
            if file.suffix.lower() == ".xml":
                try:
                    root = ElementTree.parse(file).getroot()
                except (ElementTree.ParseError, LookupError, ValueError) as error:
                    raise DataError(f"{file} is not valid XML: {error}") from error
                if root.tag == tag:
                    yield file, root

    def locate(self, label_file: Path, names: Sequence[str]) -> tuple[Path, int | None]:
        """The image of the first name that has one, and the index of the frame that it names.

        Paths inside labels are those of the labeller's machine, so the nearest match is taken.
        """
        for name in names:
            stated = PurePosixPath(name.replace("\\", "/").lower())
            index, found = None, self._images.get(stated.name) or self._images.get(stated.stem)
            parts = FRAME_OF_RUN.fullmatch(stated.name) or FRAME_OF_RUN.fullmatch(stated.stem)
            if parts and not found:
                index = int(parts[2]) - 1
                found = [path for path in self._images.get(parts[1], ()) if not is_still(path)]
            if found:
                best, *others = sorted(found, key=lambda x: _nearness(x, stated, label_file))[::-1]
                rank = _nearness(best, stated, label_file)
                if others and _nearness(others[0], stated, label_file) == rank:
                    one, other = self.relative(best), self.relative(others[0])
                    raise ValueError(f"its image may be {other} or {one}")
                return best, index
        raise ValueError(f"its image, {PurePosixPath(names[0]).name or names[-1]}, is missing")

    @cached_property
    def _images(self) -> dict[str, list[Path]]:
        """By name and by stem, in lower case."""
        images = defaultdict(list)
        for path in filter(is_image, self.files):
            if not any(map(_DRAWN_FROM_LABELS.fullmatch, self.relative(path).parent.parts)):
                for name in {path.name.lower(), path.stem.lower()}:
                    images[name].append(path)
        return images

    def add(
        self,
        split: Split,
        path: Path,
        labels: Sequence[Label],
        seeks_lesions: bool,
        patient: str | None = None,
        all_marked: bool = True,
        frame_index: int | None = None,
        rejected: Sequence[Label] = (),
    ) -> None:
        """Add a frame; `seeks_lesions` says that one without a lesion label has no lesion."""
        shape = image_shape(path)
        check_frame(path, frame_index)
        for label in (*labels, *rejected):
            _check(label, shape)
        lesions = [label for label in labels if label.kind == LESION]
        vessels = [label for label in labels if label.kind != LESION]
        if not seeks_lesions and not vessels:
            self.notes.append(Note("Frames without labels, left out", str(self.relative(path))))
            return
        named = vessels and all(label.kind != VESSEL for label in vessels)
        # The last part of a name that is a UID is no extension.
        parts = (
            *self.relative(path).parent.parts,
            path.name if path.suffix[1:].isdigit() else path.stem,
        )
        frame = "" if frame_index is None else f"_frame{frame_index + 1}"
        sample = Sample(
            path,
            "/".join(part for part in parts if part != "images") + frame,
            shape,
            lesions=tuple(label.region for label in lesions) if seeks_lesions else None,
            vessels=tuple(label.region for label in vessels) or None,
            segments=tuple(SEGMENTS.index(label.kind) for label in vessels) if named else None,
            boxes_only=any(label.is_box for label in lesions),
            all_marked=all_marked,
            patient=patient or patient_of(path),
            frame_index=frame_index,
            rejected=tuple(label.region for label in rejected),
        )
        self.frames.append((split, sample))

    def fault(self, path: Path, cause: object) -> None:
        detail = f"{self.relative(path)}: {cause}"
        self.notes.append(Note("Broken frames or labels, left out", detail, is_fault=True))

    @contextmanager
    def frame(self, path: Path) -> Iterator[None]:
        """A fault drops the whole frame, which would otherwise teach a lesion as background."""
        try:
            yield
        except KeyError as error:
            self.fault(path, f"a label has no {error}")
        except (OSError, TypeError, ValueError, Image.DecompressionBombError) as error:
            self.fault(path, error)

    def kinds(self, names: dict[str, str], source: Path) -> dict[str, str | None]:
        """What each class, by its id, means to us, or None for one that we do not learn."""
        # Plain numbers are segments only beside a name such as 9a, which nothing else would have.
        syntax = any(name in SEGMENTS and not name.isdigit() for name in names.values())
        told = self.usual | self.classes
        kinds = {
            key: told.get(name.lower(), name if syntax and name in SEGMENTS else kind_of(name))
            for key, name in names.items()
        }
        if not any(kinds.values()):
            listed = sorted(set(names.values()))
            raise DataError(f"{source}: cannot tell what the classes {listed} mean; {HOW_TO_MAP}")
        for key, name in names.items():
            if kinds[key] is None:
                self.notes.append(Note("Classes that are not learned", name))
        return kinds


def visible_files(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def split_named(text: str) -> Split | None:
    """By the last word in it that names one."""
    words = list(_SPLIT.finditer(text.lower()))
    return _SPLITS[words[-1].lastindex] if words else None


def text_of(file: Path) -> str:
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{file} is not UTF-8 text") from error
    if "\0" in text:
        raise DataError(f"{file} is not UTF-8 text")
    return text


def lines_of(file: Path) -> list[str]:
    return [line.strip() for line in text_of(file).splitlines() if line.strip()]


def check_stated_size(shape: Shape, width: Any, height: Any) -> None:
    """Some tools state a size of 0, or none."""
    rows, columns = shape
    if (float(width or 0) or columns, float(height or 0) or rows) != (columns, rows):
        raise ValueError(f"labelled at {width} x {height}, but the image is {columns} x {rows}")


def _nearness(image: Path, stated: PurePosixPath, label_file: Path) -> tuple[int, int, int]:
    """Folders shared with the label's file, then with the name that it states, then by name."""
    folders, own = image.parent.parts, label_file.parent.parts
    return (
        _shared_start(folders, own),
        _shared_start([part.lower() for part in folders[::-1]], stated.parent.parts[::-1]),
        len(set(folders) & set(own)),
    )


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _check(label: Label, shape: Shape) -> None:
    if label.is_box and label.kind != LESION:
        raise ValueError("a vessel is labelled with a box, and needs an outline")
    if any(polygon.shape[1:] != (2,) for polygon in label.region):
        raise ValueError("a polygon's points are not pairs of numbers")
    if any(len(polygon) < 3 for polygon in label.region):
        raise ValueError("a polygon has fewer than three points")
    if not all(np.isfinite(polygon).all() for polygon in label.region):
        raise ValueError("a coordinate is not a number")
    points = np.concatenate([np.empty((0, 2)), *label.region]).clip(0, shape[::-1])
    if not len(points) or np.ptp(points, axis=0).min() < 1:
        raise ValueError("a label is less than a pixel wide, or lies outside the image")
