"""The work on one file, wherever it runs: in this process, a local worker or a Dask worker."""

import json
import os
import threading
import traceback
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from dicom_node.batch.inputs import RECORD, read_record
from dicom_node.logs import silence_libraries
from dicom_node.process import process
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


@dataclass(frozen=True)
class Task:
    path: Path
    folder: Path
    request: Request


@dataclass(frozen=True)
class Finished:
    task: Task
    status: Status
    summary: str


_loading = threading.Lock()


@lru_cache(1)
def _engine(options: EngineOptions, fingerprint: str) -> Engine:
    """The fingerprint makes a worker that outlives a command notice a replaced bundle."""
    silence_libraries()
    load_standard()
    return Engine(options)


def run_task(task: Task) -> Finished:
    request = task.request
    with _loading:
        engine = _engine(request.options, request.fingerprint)
    try:
        if not task.path.is_file():
            return fail(task, "there is no such file", "unreadable")
        record = _record(task)
        return _write(
            task,
            record,
            process(task.path, engine, frame_index=request.frame_index, box=request.box),
        )
    except OSError as error:
        return fail(task, f"reading or writing failed: {error.strerror}")
    except Exception as error:  # noqa: BLE001 - one file must not stop the rest
        traceback.print_exc()
        return fail(task, f"internal error ({type(error).__name__})")


def fail(task: Task, detail: str, cause: Cause = "fault") -> Finished:
    outcome = Outcome(Analysis("failed", cause, detail=detail))
    return _write(task, {"path": os.path.realpath(task.path)}, outcome)


def _write(task: Task, record: dict[str, Any], outcome: Outcome) -> Finished:
    task.folder.mkdir(exist_ok=True)
    # An earlier result must go before the record changes, or it would pass for the new one.
    (task.folder / "result.json").unlink(missing_ok=True)
    failed = outcome.analysis.status == "failed"
    (task.folder / RECORD).write_text(json.dumps({"path": record["path"]} if failed else record))
    write_results(outcome, task.folder)
    analysis = outcome.analysis
    note = f". {analysis.detail}" if analysis.status == "analysed" and analysis.detail else ""
    return Finished(task, analysis.status, headline(analysis) + note)


def _record(task: Task) -> dict[str, Any]:
    stat = task.path.stat()
    return {
        "path": os.path.realpath(task.path),
        "size": stat.st_size,
        # Copying and unpacking can set the time of modification back, but not this one.
        "changed_ns": stat.st_ctime_ns,
        "settings": task.request.fingerprint,
    }


def is_done(task: Task) -> bool:
    """A failed file is never done, since its cause may have gone."""
    finished = (task.folder / "result.json").is_file() and os.access(task.path, os.R_OK)
    return finished and read_record(task.folder) == _record(task)
