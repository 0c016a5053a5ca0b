"""From a file to its analysis: the step that `analyze`, the node and the Python API share."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import Dataset

from dicom_node.reading import geometry
from dicom_node.reading.content import Blob
from dicom_node.reading.header import open_dicom
from dicom_node.reading.source import (
    Pictures,
    Source,
    dicom_source,
    is_picture,
    open_source,
    picture_source,
)
from dicom_node.reading.support import is_own_result, missing_uid, why_not_angiogram
from dicom_node.results.outcome import Outcome, StudyOutcome
from dicom_node.results.window import display_grey
from engine.errors import RequestError, UnreadableError
from engine.findings import Analysis, Box, Extent, scale
from engine.findings.lesion import identified
from engine.findings.run import Calibration, Run
from engine.findings.study import Study

if TYPE_CHECKING:
    from engine.pipeline import Engine


@dataclass(frozen=True)
class Assumed:
    """What a person says of the inputs that do not say it themselves."""

    calibration: Calibration | None = None
    frame_ms: float | None = None

    def filled_in(self, run: Run) -> Run:
        run = replace(run, frame_ms=run.frame_ms or self.frame_ms)
        if run.calibration or not (size := self.calibration):
            return run
        # One number is a pixel's width, where the input knows that its pixels are not square.
        aspect = run.pixel_aspect if size.row_mm == size.column_mm else size.row_mm / size.column_mm
        size = replace(size, row_mm=aspect * size.column_mm)
        return replace(run, calibration=size, pixel_aspect=aspect)


def process(
    blob: Blob | Pictures,
    engine: Engine,
    *,
    frame_index: int | None = None,
    box: Box | None = None,
    calibration: Calibration | None = None,
    assumed: Assumed | None = None,
) -> Outcome:
    """Bad input gives a failed analysis. Every other error, the engine's own included, passes."""
    header = None
    try:
        if isinstance(blob, tuple) or is_picture(blob):
            source = picture_source(blob)
        else:
            file = open_dicom(blob)
            header = file.header
            if is_own_result(header):
                return Outcome(Analysis("skipped", "own result"), header)
            if reason := why_not_angiogram(header):
                return Outcome(Analysis("skipped", "not an angiogram", detail=reason), header)
            source = dicom_source(file)
        if assumed:
            source = replace(source, run=assumed.filled_in(source.run))
        return analyse_source(source, engine, frame_index, box, calibration)
    except UnreadableError as error:
        return Outcome(Analysis("failed", "unreadable", detail=str(error)), header)
    except RequestError as error:
        return Outcome(Analysis("failed", "bad request", detail=str(error)), header)


def analyse_source(
    source: Source,
    engine: Engine,
    frame_index: int | None = None,
    box: Box | None = None,
    calibration: Calibration | None = None,
) -> Outcome:
    """A `calibration` takes the place of the header's."""
    header, run = source.header, source.run
    if calibration:
        run = Assumed(calibration).filled_in(replace(run, calibration=None))
    analysis = engine.analyse(run, frame_index=frame_index, box=box)
    if header is not None:
        # Two patients' runs never share a lesion's id, even with the same pixels.
        origin = f"{header.get('SOPInstanceUID')} {analysis.model}"
        analysis = replace(analysis, lesions=identified(analysis.lesions, origin))
        is_given = run.calibration and run.calibration.method == "given"
        if not is_given and "PerFrameFunctionalGroupsSequence" in header:
            analysis = replace(analysis, calibration=_calibration_in_frames(header, analysis))
    notes = []
    if doubt := scale.misfit(analysis):
        analysis = replace(analysis, calibration=None)
        notes.append(f"Lengths are in pixels, since the pixel size {doubt}.")
    if header is not None and (keyword := missing_uid(header)):
        notes.append(f"No DICOM objects can be made, since the file has no {keyword}.")
    if notes and analysis.status == "analysed":
        analysis = replace(analysis, detail=" ".join(notes))
    return _outcome(replace(source, run=run), analysis)


def reopen(blob: Blob, analysis: Analysis) -> Outcome:
    """A stored analysis with its run again, to draw from. Raises UnreadableError or OSError."""
    return _outcome(open_source(blob), analysis)


def reopen_study(study: Study, files: Mapping[str, Path]) -> StudyOutcome | None:
    """`files` are by their views' ids. The last that can be read says who the patient is.

    A run whose file has gone is still in the study. None if all have gone.
    """
    analyses = {run.view.id: run.analysis for run in study.analysed}
    outcomes, identity = {}, None
    for key, file in files.items():
        with suppress(UnreadableError, FileNotFoundError):
            identity = open_dicom(file).header
            if key in analyses:
                outcomes[key] = reopen(file, analyses[key])
    return None if identity is None else StudyOutcome(study, identity, outcomes)


def _outcome(source: Source, analysis: Analysis) -> Outcome:
    run = source.run
    shown = len(run.frames) // 2 if analysis.key_index is None else analysis.key_index
    indices = dict.fromkeys((shown, *analysis.frame_indices))
    greys = {index: display_grey(run.frames[index], source.hidden) for index in indices}
    rows, columns = greys[shown].shape
    extent = Extent(rows, columns, len(run.frames), run.pixel_aspect)
    return Outcome(replace(analysis, extent=extent), source.header, greys)


def _calibration_in_frames(header: Dataset, analysis: Analysis) -> Calibration | None:
    """One scale must fit every lesion."""
    indices = analysis.frame_indices or (analysis.key_index or 0,)
    first = geometry.calibration(header, indices[0])
    fits = first and all(geometry.fits_frame(header, first, index) for index in indices)
    return first if fits else None
