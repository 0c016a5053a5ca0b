"""Writes an outcome into a folder: result.json, the picture and the DICOM objects."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from dicom_node.reading.support import missing_uid
from dicom_node.results.canvas import as_png
from dicom_node.results.kinds import DEFAULT_KINDS, KINDS, AnyKind, Reference
from dicom_node.results.objects import result_objects
from dicom_node.results.outcome import Outcome

RESULT_FILE = re.compile(rf"result\.json|picture\.png|({'|'.join(KINDS)})(-\d+)?\.dcm")


@dataclass(frozen=True)
class ResultObject:
    kind: AnyKind
    path: Path
    sop_class_uid: str
    sop_instance_uid: str
    series_instance_uid: str
    transfer_syntax_uid: str


@dataclass(frozen=True)
class Written:
    result_json: Path
    picture_png: Path | None
    objects: tuple[ResultObject, ...]
    """In sending order."""


def write_results(
    outcome: Outcome,
    folder: Path,
    *,
    kinds: Collection[AnyKind] = DEFAULT_KINDS,
    predecessors: Sequence[Reference] = (),
) -> Written:
    """Replaces earlier results there. result.json goes last, so a folder with it is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    result_json, picture_png = folder / "result.json", folder / "picture.png"
    for earlier in (result_json, *folder.iterdir()):
        if RESULT_FILE.fullmatch(earlier.name):
            earlier.unlink(missing_ok=True)
    objects: tuple[ResultObject, ...] = ()
    if outcome.page is not None:
        # Compressing frees the interpreter, so the objects are made meanwhile.
        with ThreadPoolExecutor(1) as thread:
            png = thread.submit(as_png, outcome.page)
            objects = write_objects(outcome, folder, kinds, predecessors)
        picture_png.write_bytes(png.result())
    partial = folder / "result.json.partial"
    partial.write_text(outcome.analysis.to_json() + "\n")
    partial.replace(result_json)
    return Written(result_json, None if outcome.page is None else picture_png, objects)


def write_objects(
    outcome: Outcome,
    folder: Path,
    kinds: Collection[AnyKind],
    predecessors: Sequence[Reference] = (),
    key_images: Sequence[Reference] = (),
) -> tuple[ResultObject, ...]:
    """A run that was not analysed gets no DICOM object, lest one be read as "nothing found".

    `key_images` are those made earlier of this analysis, in their order, for a SEG to refer to.
    """
    if (
        outcome.header is None
        or missing_uid(outcome.header)
        or outcome.analysis.status != "analysed"
    ):
        return ()
    return save_all(result_objects(outcome, kinds, predecessors, key_images), folder)


def save_all(objects: Iterable[tuple[AnyKind, Dataset]], folder: Path) -> tuple[ResultObject, ...]:
    counts: Counter[AnyKind] = Counter()
    written = []
    for kind, instance in objects:
        counts[kind] += 1
        name = kind if counts[kind] == 1 else f"{kind}-{counts[kind]}"
        written.append(_save(kind, instance, folder / f"{name}.dcm"))
    return tuple(written)


def _save(kind: AnyKind, instance: Dataset, path: Path) -> ResultObject:
    instance.save_as(path, enforce_file_format=True)
    return ResultObject(
        kind,
        path,
        str(instance.SOPClassUID),
        str(instance.SOPInstanceUID),
        str(instance.SeriesInstanceUID),
        str(instance.file_meta.TransferSyntaxUID),
    )
