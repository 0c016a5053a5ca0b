"""The folder that each input's results go to, and the record there of whose they are."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from dicom_node.batch.exports import Results
from engine.findings import Analysis

RECORD = "input.json"
"""In each result folder: the file that it belongs to, and the settings that it was made with."""
SAMPLE_BYTES = 1 << 16

Record = dict[str, Any]


def read_record(folder: Path) -> Record:
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and isinstance(record.get("path"), str) else {}


def holds_results(folder: Path) -> bool:
    """Of a run that was analysed or skipped. A failure is nothing to keep."""
    return "settings" in read_record(folder) and (folder / "result.json").is_file()


def describe(files: Sequence[Path]) -> Record:
    """What tells an input from another that lay at the same path, such as on a second disc."""
    digest, stats = xxhash.xxh3_128(), [path.stat() for path in files]
    for path, stat in zip(files, stats, strict=True):
        # The header and two stretches of pixels, since resuming must not read a whole archive.
        with path.open("rb") as file:
            for offset in (0, stat.st_size // 2, max(stat.st_size - SAMPLE_BYTES, 0)):
                file.seek(offset)
                digest.update(file.read(SAMPLE_BYTES))
    return {
        "path": os.path.realpath(files[0]),
        "content": digest.hexdigest(),
        "size": sum(stat.st_size for stat in stats),
        # Copying and unpacking can set the time of modification back, but not this one.
        "changed_ns": max(stat.st_ctime_ns for stat in stats),
    }


def result_folders(inputs: Sequence[tuple[str, Sequence[Path]]], out: Path) -> Iterator[Path]:
    """For each name and its files: NAME, then NAME-2 and so on. An input keeps its folder."""
    by_path: dict[str, list[Path]] = defaultdict(list)
    taken: set[str] = set()
    for folder in sorted(out.iterdir()):
        if record := read_record(folder):
            by_path[record["path"]].append(folder)
        if not folder.is_dir() or any(folder.iterdir()):
            taken.add(folder.name.casefold())
    wanted = {stem.casefold() for stem, _ in inputs}
    uses: Counter[str] = Counter()
    for stem, files in inputs:
        if earlier := _own_folder(files, by_path[os.path.realpath(files[0])]):
            yield earlier
            continue
        name = stem
        while name.casefold() in taken or (name != stem and name.casefold() in wanted):
            uses[stem] += 1
            name = f"{stem}-{uses[stem] + 1}"
        taken.add(name.casefold())
        yield out / name


def _own_folder(files: Sequence[Path], at_its_path: list[Path]) -> Path | None:
    if not at_its_path:
        return None
    try:
        now = describe(files) if all(path.is_file() for path in files) else None
    except OSError:
        now = None
    if now is None:
        # It is going to fail, which replaces no results.
        return at_its_path[0]
    for folder in at_its_path:
        record = read_record(folder)
        # The first release kept no digest.
        keys = ("content", "size") if "content" in record else ("size", "changed_ns")
        if all(record.get(key) == now[key] for key in keys):
            return folder
    return next((folder for folder in at_its_path if not holds_results(folder)), None)


def results_in(out: Path) -> Results:
    """Also those of earlier commands, so that a table never loses rows."""
    for folder in sorted(out.iterdir()):
        if record := read_record(folder):
            with suppress(OSError, ValueError):
                analysis = Analysis.from_json((folder / "result.json").read_bytes())
                yield record["path"], folder, analysis
