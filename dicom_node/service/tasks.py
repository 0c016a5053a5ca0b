"""What a supervisor asks of its worker, and the answer. Importing this loads no renderer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dicom_node.results.kinds import AnyKind, Reference, StudyKind
from engine.findings import Analysis, Box
from engine.findings.study import Study


@dataclass(frozen=True)
class Task:
    file: Path
    folder: Path
    """An empty folder for the results."""
    kinds: Collection[AnyKind]
    predecessors: Sequence[Reference]


@dataclass(frozen=True)
class Analyse(Task):
    frame_index: int | None
    box: Box | None


@dataclass(frozen=True)
class Render(Task):
    """Further objects of an analysis that is already stored."""

    analysis: Analysis
    key_images: Sequence[Reference]


@dataclass(frozen=True)
class Decode:
    """Answered with the fields of a `Fingerprint`, or with none for a damaged run."""

    file: Path


@dataclass(frozen=True)
class Report:
    """A study's objects. The answer is their rows."""

    study: Study
    files: Mapping[str, Path]
    """Of the runs that are still held, by UID. The last one's header says who the patient is."""
    folder: Path
    kinds: Collection[StudyKind]
    version: int
    predecessors: Sequence[Reference]


@dataclass(frozen=True)
class Answer:
    analysis: Analysis
    results: Sequence[dict[str, str]]
    """Rows for `storage.schema.results`, in sending order."""
