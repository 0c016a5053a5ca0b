"""Which files to analyse, and which of them are the frames of one run."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dicom_node.batch.exports import COCO, MASK_FILE, TABLE
from dicom_node.batch.folders import RECORD, read_record
from dicom_node.reading.source import is_picture
from dicom_node.results.files import RESULT_FILE
from engine.errors import UnreadableError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, ".avi", ".mp4")
DICOM_NAME = re.compile(r"(?i).*\.(dcm|dicom|ima)|[^.]*\d[^.]*|.*\.\d+", re.S)
NUMBERED = re.compile(r"(.*?)(\d+)(\D*)", re.S)
MAX_NAME_BYTES = 240

Input = tuple[str, tuple[Path, ...]]
"""A name for its results, and its file or the files of its frames."""


@dataclass
class Found:
    files: list[Path] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)
    """In a folder, and an image neither by name nor by content."""
    unlisted: list[OSError] = field(default_factory=list)


def find_inputs(paths: Sequence[Path]) -> Found:
    """A file that is named is always an input, so that a bad one is reported."""
    found = Found()
    for path in paths:
        if path.is_dir():
            _walk(path, found)
        elif _is_dicomdir(path.name) and path.is_file():
            _walk(path.parent, found)
        else:
            found.files.append(path)
    once: dict[str, Path] = {}
    for path in found.files:
        once.setdefault(os.path.realpath(path), path)
    found.files = list(once.values())
    return found


def _is_dicomdir(name: str) -> bool:
    return name.upper() == "DICOMDIR"


def _walk(top: Path, found: Found) -> None:
    discs: set[Path] = set()
    for place, folders, names in os.walk(top, onerror=found.unlisted.append):
        folder = Path(place)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if RECORD in names and read_record(folder):
            names = [name for name in names if not _is_result(name)]
        names = [name for name in names if name not in (TABLE, COCO)]
        if folder.parent in discs or any(map(_is_dicomdir, names)):
            discs.add(folder)
        for name in sorted(names):
            if not name.startswith(".") and not _is_dicomdir(name):
                path = folder / name
                (found.files if _is_image(path, folder in discs) else found.ignored).append(path)


def _is_result(name: str) -> bool:
    return name == RECORD or bool(RESULT_FILE.fullmatch(name) or MASK_FILE.fullmatch(name))


def _is_image(path: Path, on_disc: bool) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        # The pictures and clips on a patient's CD are its viewer's icons and previews.
        return not on_disc
    if DICOM_NAME.fullmatch(path.name):
        return True
    try:
        return path.is_file() and not (is_picture(path) and on_disc)
    except UnreadableError:
        return False
    except OSError:
        return True


def each_alone(files: Sequence[Path]) -> list[Input]:
    return [(_stem(path), (path,)) for path in files]


def numbered_as_runs(files: Sequence[Path]) -> list[Input]:
    """Pictures in one folder whose names differ only in their last number are a run."""
    runs: dict[tuple[Path, str, str], list[tuple[int, Path]]] = defaultdict(list)
    for path in files:
        if path.suffix.lower() in PICTURE_SUFFIXES and (parts := NUMBERED.fullmatch(path.name)):
            runs[path.parent, parts[1], parts[3].lower()].append((int(parts[2]), path))
        else:
            runs[path, "", ""].append((0, path))
    in_folder = Counter(folder for (folder, _, _), frames in runs.items() if len(frames) > 1)
    inputs = []
    for (folder, start, _), frames in runs.items():
        paths = tuple(path for _, path in sorted(frames))
        # The folder's name says more than "frame" does, and less than "p1_v2".
        own = start.strip(" -_.(") * (in_folder[folder] > 1 or any(map(str.isdigit, start)))
        name = _fitted(own or folder.resolve().name) if len(paths) > 1 else _stem(paths[0])
        inputs.append((name, paths))
    return inputs


def _stem(path: Path) -> str:
    # The last part of a name that is a UID is no extension.
    return _fitted(
        path.name if path.suffix[1:].isdigit() or not path.stem.strip(".") else path.stem
    )


def _fitted(name: str) -> str:
    return os.fsencode(name)[:MAX_NAME_BYTES].decode(errors="ignore") or "input"
