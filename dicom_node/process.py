"""From a file to its results: the steps that `analyze`, the node's worker and the console share."""

from __future__ import annotations

import json
import uuid
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
from pydicom import Dataset

from dicom_node.reading import geometry
from dicom_node.reading.header import number, open_dicom, run_label
from dicom_node.reading.source import Source, dicom_source, is_picture, picture_source
from dicom_node.reading.support import (
    SECONDARY_CAPTURES,
    UnreadableError,
    is_own_result,
    why_not_angiogram,
)
from dicom_node.results.canvas import Pixels
from dicom_node.results.instance import Subject
from dicom_node.results.kinds import DEFAULT_KINDS, KINDS, Kind, Reference
from dicom_node.results.objects import result_objects
from dicom_node.results.picture import display_grey, draw_picture
from dicom_node.results.summary import summarise
from engine.findings import Analysis, Box

if TYPE_CHECKING:
    from engine.pipeline import Engine

RESULT_FILES = ("result.json", "picture.png", *(f"{kind}.dcm" for kind in KINDS))


@dataclass(frozen=True)
class Outcome:
    analysis: Analysis
    header: Dataset | None = None
    """Absent for PNG, JPEG and TIFF, and where no header could be read."""
    key_frame: Pixels | None = None
    """As displayed. The middle frame of a run that was skipped without a key frame."""
    frame_count: int | None = None
    pixel_aspect: float = 1.0


@dataclass(frozen=True)
class ResultObject:
    kind: Kind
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


def process(
    path: Path, engine: Engine, *, frame_index: int | None = None, box: Box | None = None
) -> Outcome:
    """Bad input gives a failed analysis. Faults that a retry may cure, such as OSError, pass."""
    header = None
    try:
        if is_picture(path):
            return _analyse(picture_source(path), engine, frame_index, box)
        file = open_dicom(path)
        header = file.header
        if is_own_result(header):
            return Outcome(Analysis("skipped", "one of angionode's own results"), header)
        if reason := why_not_angiogram(header):
            return Outcome(Analysis("skipped", reason), header)
        return _analyse(dicom_source(file), engine, frame_index, box)
    except UnreadableError as error:
        return Outcome(Analysis("failed", str(error)), header)


def _analyse(source: Source, engine: Engine, frame_index: int | None, box: Box | None) -> Outcome:
    run = source.run
    try:
        analysis = engine.analyse(run, frame_index=frame_index, box=box)
    except ValueError as error:
        return Outcome(Analysis("failed", str(error)), source.header)
    shown = len(run.frames) // 2 if analysis.key_index is None else analysis.key_index
    if source.header is not None and "PerFrameFunctionalGroupsSequence" in source.header:
        # The table or the detector may have moved since the first frame.
        analysis = replace(analysis, calibration=geometry.calibration(source.header, shown))
    grey = display_grey(run.frames[shown], source.hidden)
    return Outcome(analysis, source.header, grey, len(run.frames), run.pixel_aspect)


def write_results(
    outcome: Outcome,
    folder: Path,
    *,
    kinds: Collection[Kind] = DEFAULT_KINDS,
    predecessors: Sequence[Reference] = (),
) -> Written:
    """A run that was not analysed gets no DICOM object, lest one be read as "nothing found".

    result.json is written last, so a folder that has it is complete.
    """
    analysis, header = outcome.analysis, outcome.header
    folder.mkdir(parents=True, exist_ok=True)
    result_json, picture_png = folder / "result.json", folder / "picture.png"
    for earlier in RESULT_FILES:
        (folder / earlier).unlink(missing_ok=True)
    objects = []
    if outcome.key_frame is not None:
        page = draw_picture(outcome.key_frame, outcome.pixel_aspect, analysis, _caption(outcome))
        # Compressing frees the interpreter, so the objects are made meanwhile.
        with ThreadPoolExecutor(1) as thread:
            png = thread.submit(cv2.imencode, ".png", cv2.cvtColor(page, cv2.COLOR_RGB2BGR))
            if header is not None and analysis.status == "analysed":
                subject = Subject(header, analysis, _frame_number(header, analysis), uuid.uuid4())
                made = result_objects(subject, outcome.key_frame, page, kinds, predecessors)
                objects = [_save(kind, instance, folder) for kind, instance in made]
        picture_png.write_bytes(png.result()[1].data)
    partial = folder / "result.json.partial"
    partial.write_text(json.dumps(summarise(analysis), allow_nan=False) + "\n")
    partial.replace(result_json)
    return Written(result_json, None if outcome.key_frame is None else picture_png, tuple(objects))


def _frame_number(header: Dataset, analysis: Analysis) -> int | None:
    """A reference may name a frame only in a multi-frame object."""
    assert analysis.key_index is not None
    frame_count = number(header, "NumberOfFrames")
    if frame_count is None or (frame_count == 1 and header.SOPClassUID == SECONDARY_CAPTURES[0]):
        return None
    return analysis.key_index + 1


def _caption(outcome: Outcome) -> str:
    parts = [] if outcome.header is None else [run_label(outcome.header)]
    if outcome.analysis.key_index is not None and outcome.frame_count != 1:
        parts.append(f"Frame {outcome.analysis.key_index + 1} of {outcome.frame_count}")
    return "     ".join(parts)


def _save(kind: Kind, instance: Dataset, folder: Path) -> ResultObject:
    path = folder / f"{kind}.dcm"
    instance.save_as(path, enforce_file_format=True)
    return ResultObject(
        kind,
        path,
        str(instance.SOPClassUID),
        str(instance.SOPInstanceUID),
        str(instance.SeriesInstanceUID),
        str(instance.file_meta.TransferSyntaxUID),
    )
