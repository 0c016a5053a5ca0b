"""What the readers of every layout share: files, splits, class names and checks on labels."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from engine.arteries import SEGMENTS
from engine.pictures import picture_shape
from training.data.raster import Shape
from training.data.sample import DataError, Note, Region, Sample, Split

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
LESION, VESSEL = "lesion", "vessel"

_SPLIT = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?![a-z])")
_SPLITS: dict[int | None, Split] = {1: "train", 2: "val", 3: "test"}


@dataclass(frozen=True)
class Label:
    kind: str
    """LESION, VESSEL or one of SEGMENTS."""
    region: Region
    is_box: bool = False


@dataclass
class Reading:
    """Collects the frames and notes of one folder."""

    folder: Path
    files: list[Path]
    name: str
    frames: list[tuple[Split, Sample]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def relative(self, path: Path) -> Path:
        return Path(os.path.relpath(path, self.folder))

    def split_of(self, path: Path) -> Split:
        """The last word in the path that names a split; training where there is none."""
        words = list(_SPLIT.finditer(str(self.relative(path)).lower()))
        return _SPLITS[words[-1].lastindex] if words else "train"

    def add(
        self,
        split: Split,
        path: Path,
        labels: Sequence[Label],
        seeks_lesions: bool,
        patient: str | None = None,
        all_marked: bool = True,
    ) -> None:
        """Add a frame; `seeks_lesions` says that one without a lesion label has no lesion."""
        shape = image_shape(path)
        for label in labels:
            _check(label, shape)
        lesions = [label for label in labels if label.kind == LESION]
        vessels = [label for label in labels if label.kind != LESION]
        if not seeks_lesions and not vessels:
            self.notes.append(Note("Frames without labels, left out", str(self.relative(path))))
            return
        named = vessels and all(label.kind != VESSEL for label in vessels)
        parts = self.relative(path).with_suffix("").parts
        sample = Sample(
            path,
            "/".join(part for part in parts if part != "images"),
            shape,
            lesions=tuple(label.region for label in lesions) if seeks_lesions else None,
            vessels=tuple(label.region for label in vessels) or None,
            segments=tuple(SEGMENTS.index(label.kind) for label in vessels) if named else None,
            boxes_only=any(label.is_box for label in lesions),
            all_marked=all_marked,
            patient=patient,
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
        kinds = {
            key: name if syntax and name in SEGMENTS else kind_of(name)
            for key, name in names.items()
        }
        if not any(kinds.values()):
            raise DataError(
                f"{source}: cannot tell what the classes {list(names.values())} mean; "
                "name them 'stenosis', 'vessel' or as the SYNTAX segments"
            )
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


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def image_shape(path: Path) -> Shape:
    if not path.is_file():
        raise ValueError("the image is missing")
    return picture_shape(path)


def kind_of(name: str) -> str | None:
    name = name.lower()
    if re.search(r"(?<![a-z])(no|non|not|without)(?![a-z])|nonsteno", name):
        return None
    if re.search("steno|lesion|narrowing", name):
        return LESION
    return VESSEL if re.search("vessel|arter|lumen", name) else None


def seeks_lesions(used: Collection[str | None], declared: Collection[str | None]) -> bool:
    """ARCADE's vessel files declare a stenosis class that nobody drew, so use counts first."""
    return LESION in (used if any(used) else declared)


def _check(label: Label, shape: Shape) -> None:
    if label.is_box and label.kind != LESION:
        raise ValueError("a vessel is labelled with a box, and needs an outline")
    if any(len(polygon) < 3 for polygon in label.region):
        raise ValueError("a polygon has fewer than three points")
    if not all(np.isfinite(polygon).all() for polygon in label.region):
        raise ValueError("a coordinate is not a number")
    points = np.concatenate([np.empty((0, 2)), *label.region]).clip(0, shape[::-1])
    if not len(points) or np.ptp(points, axis=0).min() < 1:
        raise ValueError("a label is less than a pixel wide, or lies outside the image")
