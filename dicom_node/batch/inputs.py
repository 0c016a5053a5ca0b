"""Which files to analyse, and the folder that each one's results go to."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dicom_node.reading.source import is_picture
from dicom_node.results.files import RESULT_FILE
from engine.errors import UnreadableError

RECORD = "input.json"
"""In each result folder: the file that it belongs to, and the settings that it was made with."""
IMAGE_NAME = re.compile(r"(?i).*\.(dcm|dicom|ima|png|jpe?g|tiff?)|[^.]*\d[^.]*|.*\.\d+", re.S)
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
MAX_NAME_BYTES = 240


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
            names = [name for name in names if name != RECORD and not RESULT_FILE.fullmatch(name)]
        if folder.parent in discs or any(map(_is_dicomdir, names)):
            discs.add(folder)
        for name in sorted(names):
            if not name.startswith(".") and not _is_dicomdir(name):
                path = folder / name
                (found.files if _is_image(path, folder in discs) else found.ignored).append(path)


def _is_image(path: Path, on_disc: bool) -> bool:
    # The pictures on a patient's CD are its viewer's icons and previews.
    if on_disc and path.suffix.lower() in PICTURE_SUFFIXES:
        return False
    if IMAGE_NAME.fullmatch(path.name):
        return True
    try:
        return path.is_file() and not (is_picture(path) and on_disc)
    except UnreadableError:
        return False
    except OSError:
        return True


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and isinstance(record.get("path"), str) else {}


def result_folders(files: Sequence[Path], out: Path) -> Iterator[Path]:
    """STEM, then STEM-2 and so on. A file keeps the folder that an earlier command gave it."""
    owned: dict[str, Path] = {}
    taken: set[str] = set()
    for folder in out.iterdir():
        if record := read_record(folder):
            owned[record["path"]] = folder
        if not folder.is_dir() or any(folder.iterdir()):
            taken.add(folder.name.casefold())
    stems = [_stem(path) for path in files]
    wanted = {stem.casefold() for stem in stems}
    uses: Counter[str] = Counter()
    for path, stem in zip(files, stems, strict=True):
        if earlier := owned.get(os.path.realpath(path)):
            yield earlier
            continue
        name = stem
        while name.casefold() in taken or (name != stem and name.casefold() in wanted):
            uses[stem] += 1
            name = f"{stem}-{uses[stem] + 1}"
        taken.add(name.casefold())
        yield out / name


def _stem(path: Path) -> str:
    # The last part of a name that is a UID is no extension.
    stem = path.name if path.suffix[1:].isdigit() or not path.stem.strip(".") else path.stem
    return os.fsencode(stem)[:MAX_NAME_BYTES].decode(errors="ignore") or "input"
