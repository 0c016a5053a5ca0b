"""The work on one file, wherever it runs: in this process, a local worker or a Dask worker."""

import errno
import json
import os
import threading
import traceback
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from dicom_node.batch.exports import MASK_FILE, write_masks
from dicom_node.batch.folders import RECORD, Record, describe, holds_results, read_record
from dicom_node.logs import silence_libraries
from dicom_node.process import Assumed, process
from dicom_node.results.files import write_results
from dicom_node.results.outcome import Outcome
from dicom_node.results.seg import load_standard
from engine.findings import Analysis, Box, Status
from engine.findings.reasons import Cause
from engine.findings.wording import headline
from engine.options import EngineOptions
from engine.pipeline import Engine


@dataclass(frozen=True)
class Request:
    options: EngineOptions
    frame_index: int | None
    box: Box | None
    fingerprint: str
    """Of the release, the bundle and every setting that can change a result."""
    assumed: Assumed | None = None
    masks: bool = False


@dataclass(frozen=True)
class FileTask:
    path: Path
    folder: Path
    request: Request
    later_frames: tuple[Path, ...] = ()
    """Where `path` is only the first picture of a run."""

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.later_frames


@dataclass(frozen=True)
class Finished:
    task: FileTask
    status: Status
    summary: str


_loading = threading.Lock()


@lru_cache(1)
def _engine(options: EngineOptions, fingerprint: str) -> Engine:
    """The fingerprint makes a worker that outlives a command notice a replaced bundle."""
    silence_libraries()
    load_standard()
    return Engine(options)


def run_task(task: FileTask) -> Finished:
    request = task.request
    with _loading:
        engine = _engine(request.options, request.fingerprint)
    try:
        if not all(path.is_file() for path in task.files):
            return fail(task, "there is no such file", "unreadable")
        record = _record(task)
        outcome = process(
            task.files if task.later_frames else task.path,
            engine,
            frame_index=request.frame_index,
            box=request.box,
            assumed=request.assumed,
        )
        if outcome.analysis.status == "failed":
            return _failed(task, outcome.analysis)
        return _write(task, record | {"masks": request.masks}, outcome)
    except OSError as error:
        cause = _with_reason(error)
        if cause.errno in (errno.ENOSPC, errno.EDQUOT):
            # Every other file would fail too. The same command carries on once there is room.
            raise OSError(cause.errno, cause.strerror, str(task.folder.parent)) from error
        return fail(task, f"reading or writing failed: {cause.strerror or cause}")
    except Exception as error:  # noqa: BLE001 - one file must not stop the rest
        traceback.print_exc()
        return fail(task, f"internal error ({type(error).__name__})")


def _with_reason(error: OSError) -> OSError:
    """pydicom raises a new error without the system's reason, which the first one has."""
    earlier = error.__cause__ or error.__context__
    return _with_reason(earlier) if not error.strerror and isinstance(earlier, OSError) else error


def fail(task: FileTask, detail: str, cause: Cause = "fault") -> Finished:
    return _failed(task, Analysis("failed", cause, detail=detail))


def _failed(task: FileTask, analysis: Analysis) -> Finished:
    if holds_results(task.folder):
        return Finished(task, "failed", f"{headline(analysis)}. Its earlier results are kept.")
    return _write(task, {"path": os.path.realpath(task.path)}, Outcome(analysis))


def _write(task: FileTask, record: Record, outcome: Outcome) -> Finished:
    task.folder.mkdir(exist_ok=True)
    # An earlier result must go before the record changes, or it would pass for the new one.
    (task.folder / "result.json").unlink(missing_ok=True)
    (task.folder / RECORD).write_text(json.dumps(record))
    for earlier in task.folder.iterdir():
        if MASK_FILE.fullmatch(earlier.name):
            earlier.unlink()
    if task.request.masks:
        write_masks(outcome, task.folder)
    write_results(outcome, task.folder)
    analysis = outcome.analysis
    note = f". {analysis.detail}" if analysis.status == "analysed" and analysis.detail else ""
    return Finished(task, analysis.status, headline(analysis) + note)


def _record(task: FileTask) -> Record:
    return describe(task.files) | {"settings": task.request.fingerprint}


def is_done(task: FileTask) -> bool:
    """A failed file is never done, since its cause may have gone."""
    if not holds_results(task.folder) or not all(path.is_file() for path in task.files):
        return False
    earlier = read_record(task.folder)
    try:
        return (earlier.pop("masks", False) or not task.request.masks) and earlier == _record(task)
    except OSError:
        return False
