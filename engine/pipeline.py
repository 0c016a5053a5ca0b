"""Choose a frame, check what it shows, propose lesions, measure them, and confirm them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from engine.anatomy.naming import name_artery
from engine.arrays import run_from_array
from engine.arteries import Artery
from engine.cores import usable_cores
from engine.errors import RequestError
from engine.findings import (
    Analysis,
    Box,
    Extent,
    Lesion,
    Measurement,
    Outline,
    Proposal,
    Settings,
    severity,
)
from engine.findings.run import Frame, Run
from engine.findings.shapes import as_box, box_outline
from engine.images import Letterbox, letterbox
from engine.inference.bundle import Role, load_bundle
from engine.inference.content import why_empty, why_not_coronary
from engine.inference.lumen import LumenSegmenter
from engine.inference.outputs import Outputs
from engine.inference.proposers import propose
from engine.inference.runtime import choose_device, open_network
from engine.measure import Unmeasurable, measure
from engine.measure.regions import diseased_stretch, distinct
from engine.options import EngineOptions
from engine.temporal.confirm import Measure, confirm
from engine.temporal.key_frame import KeyFrame, choose_key_frame


@dataclass(frozen=True)
class _Pass:
    """What one network made of one frame."""

    view: Letterbox
    outputs: Outputs


class Engine:
    """A loaded bundle. One engine may serve several threads."""

    def __init__(self, options: EngineOptions | None = None) -> None:
        self.options = options = options or EngineOptions()
        bundle = load_bundle(options.model)
        self.model = bundle.identity
        self.device = choose_device(options.device)
        self._threads = options.threads or usable_cores()
        self._specs = bundle.manifest.networks
        self._proposer: Role = "detector" if "detector" in self._specs else "survey"
        self._networks = {
            role: open_network(bundle, role, self.device, self._threads) for role in self._specs
        }
        self.segment_lumen = LumenSegmenter(self._networks["lumen"], self._specs["lumen"].input_px)

    def analyse(
        self, run: Run | np.ndarray, frame_index: int | None = None, box: Box | None = None
    ) -> Analysis:
        """Find and measure a run's lesions or, given a box, measure the vessel through it."""
        if not isinstance(run, Run):
            run = run_from_array(run)
        count = len(run.frames)
        if frame_index is not None and not 0 <= frame_index < count:
            raise RequestError(f"There is no frame {frame_index + 1}: the run has {count}.")
        key = choose_key_frame(run, self._threads) if frame_index is None else KeyFrame(frame_index)
        frame = run.frames[key.index]
        analysis = Analysis(
            "analysed",
            key_index=key.index,
            calibration=run.calibration,
            model=self.model,
            settings=self._settings(frame_index, box),
            extent=Extent(frame.shape[0], frame.shape[1], count, run.pixel_aspect),
        )
        measure_in = partial(self._measure, pixel_aspect=run.pixel_aspect)
        if box:
            lesion = _boxed(frame, key.index, box, measure_in, run.pixel_aspect)
            return replace(analysis, lesions=(lesion,))

        if reason := why_empty(frame):
            return replace(analysis, status="skipped", reason=reason, key_index=None)
        survey = self._see("survey", frame, run.pixel_aspect)
        if reason := why_not_coronary(survey.outputs["content"]):
            return replace(analysis, status="skipped", reason=reason, key_index=None)

        proposals = self._propose(frame, run.pixel_aspect, survey)
        measured = [_named(_measured(x, frame, key.index, measure_in), survey) for x in proposals]
        least = self.options.min_ds_percent
        mild = [x for x in measured if 0 <= severity(x) < least]
        kept = distinct([x for x in measured if x not in mild])
        lesions = confirm(kept, run, key, frame, measure_in, least)
        return replace(analysis, lesions=lesions, left_out=tuple(distinct(mild)))

    def propose(self, frame: Frame, min_score: float | None = None) -> tuple[Proposal, ...]:
        """The suspect places of a frame with square pixels, whatever it shows."""
        return self._propose(frame, 1.0, None, min_score)

    def name_artery(
        self, frame: Frame, regions: Sequence[Outline]
    ) -> list[tuple[Artery | None, str | None]]:
        survey = self._see("survey", frame, 1.0)
        return [_name(region, survey) for region in regions]

    def _settings(self, frame_index: int | None, box: Box | None) -> Settings:
        options, thresholds = self.options, self._specs[self._proposer].thresholds
        return Settings(
            options.method,
            options.min_ds_percent,
            thresholds.mask,
            thresholds.score,
            thresholds.min_area_px,
            frame_index,
            box and as_box(box),
        )

    def _see(self, role: Role, frame: Frame, pixel_aspect: float) -> _Pass:
        view = letterbox(frame, self._specs[role].input_px or 512, pixel_aspect)
        return _Pass(view, self._networks[role](view.batch))

    def _propose(
        self,
        frame: Frame,
        pixel_aspect: float,
        survey: _Pass | None,
        min_score: float | None = None,
    ) -> tuple[Proposal, ...]:
        role = self._proposer
        seen = survey if survey and role == "survey" else self._see(role, frame, pixel_aspect)
        spec = self._specs[role]
        changes = {} if min_score is None else {"score": min_score}
        thresholds = spec.thresholds.model_copy(update=changes)
        return propose(spec.architecture, seen.outputs, thresholds, seen.view)

    def _measure(
        self, frame: Frame, box: Box, region: Outline | None, pixel_aspect: float
    ) -> Measurement:
        method = self.options.method
        return measure(
            frame, box, self.segment_lumen, region=region, pixel_aspect=pixel_aspect, method=method
        )


def _name(region: Outline, survey: _Pass) -> tuple[Artery | None, str | None]:
    return name_artery(survey.outputs["segments"], np.array(region) * survey.view.scale)


def _named(lesion: Lesion, survey: _Pass) -> Lesion:
    artery, segment = _name(lesion.region, survey)
    return replace(lesion, artery=artery, segments=(segment,) if segment else ())


def _measured(proposal: Proposal, frame: Frame, index: int, measure_in: Measure) -> Lesion:
    lesion = partial(Lesion, proposal.box, proposal.score, proposal.region, index)
    try:
        return lesion(measure_in(frame, proposal.box, proposal.region))
    except Unmeasurable as refusal:
        return lesion(reason=refusal.reason)


def _boxed(
    frame: Frame, index: int, box: Box, measure_in: partial[Measurement], pixel_aspect: float
) -> Lesion:
    rows, columns = frame.shape
    x0, y0, x1, y1 = box
    if not (x0 < x1 and y0 < y1 and 0 < (x0 + x1) / 2 < columns and 0 < (y0 + y1) / 2 < rows):
        raise RequestError(
            f"The box needs X0 < X1, Y0 < Y1 and its middle within {columns} x {rows}."
        )
    shown = as_box((max(x0, 0), max(y0, 0), min(x1, columns), min(y1, rows)))
    try:
        measurement = measure_in(frame, box, None)
    except Unmeasurable as refusal:
        return Lesion(shown, 1.0, box_outline(shown), index, reason=refusal.reason)
    region = diseased_stretch(measurement, (columns, rows), pixel_aspect)
    return Lesion(shown, 1.0, region, index, measurement)
