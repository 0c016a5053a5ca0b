"""After the runs of a batch: a report.pdf and a study.json for each study among them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dicom_node.batch.task import FileTask
from dicom_node.process import reopen_study
from dicom_node.reading.header import read_header
from dicom_node.reading.views import view_of
from engine.errors import UnreadableError
from engine.findings import Analysis, study_layout
from engine.findings.sighting import StudyRun
from engine.findings.study import Study, is_run

STUDY_KEY = ("StudyInstanceUID", "PatientID", "IssuerOfPatientID")
"""Anonymisers have been known to give many patients one Study Instance UID."""


def write_studies(
    tasks: Sequence[FileTask], out: Path, resume: bool
) -> Iterator[tuple[Path, Study]]:
    """Gives each study with its folder, whose name follows from the study and its patient."""
    for key, members in _by_study(tasks).items():
        folder = out / f"study-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
        runs: dict[str, StudyRun] = {}
        paths = {}
        for task in members:
            run = StudyRun(view_of(read_header(task.path)), _analysis(task))
            if is_run(run.analysis) and run not in runs.values():
                if run.view.id in runs:
                    run = replace(run, view=replace(run.view, id=f"{run.view.id}/{len(runs)}"))
                runs[run.view.id], paths[run.view.id] = run, task.path
        if runs:
            study = Study(key[0], tuple(runs.values()))
            _write(study, paths, folder, resume)
            yield folder, study


def _by_study(tasks: Sequence[FileTask]) -> dict[tuple[str, ...], list[FileTask]]:
    studies = defaultdict(list)
    for task in tasks:
        with suppress(UnreadableError, OSError):
            header = read_header(task.path)
            key = tuple(str(header.get(keyword) or "") for keyword in STUDY_KEY)
            if key[0]:
                studies[key].append(task)
    return studies


def _analysis(task: FileTask) -> Analysis:
    try:
        return Analysis.from_json((task.folder / "result.json").read_bytes())
    except (OSError, ValueError):
        return Analysis("failed", "fault", detail="its result.json cannot be read")


def _write(study: Study, paths: dict[str, Path], folder: Path, resume: bool) -> None:
    """study.json goes last, so a folder with it is complete."""
    from dicom_node.results.report.pdf import report_pdf  # A batch of pictures does not need it.

    text, record = study_layout.to_json(study) + "\n", folder / "study.json"
    with suppress(OSError):
        if resume and record.read_text() == text and (folder / "report.pdf").is_file():
            return
    shown = (*(lesion.lead.run for lesion in study.lesions), study.runs[-1])
    outcome = reopen_study(study, {run.view.id: paths[run.view.id] for run in shown})
    folder.mkdir(exist_ok=True)
    record.unlink(missing_ok=True)
    if outcome:
        (folder / "report.pdf").write_bytes(report_pdf(outcome))
        record.write_text(text)
