"""Choose a frame, check what it shows, propose lesions, measure them, and confirm them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from engine.arteries import name_artery
from engine.findings import Analysis, Artery, Box, Lesion, Measurement, Outline
from engine.findings.run import Frame, Run
from engine.images import Letterbox, letterbox
from engine.inference.bundle import Role, load_bundle
from engine.inference.content import why_empty, why_not_coronary
from engine.inference.lumen import LumenSegmenter
from engine.inference.proposers import propose
from engine.inference.runtime import Outputs, choose_device, open_network
from engine.measure import Unmeasurable, measure
from engine.options import EngineOptions
from engine.regions import box_outline, diseased_stretch, distinct
from engine.temporal.confirm import Measure, confirm
from engine.temporal.key_frame import KeyFrame, choose_key_frame


@dataclass(frozen=True)
class _Seen:
    """What one network made of one frame."""

    view: Letterbox
    outputs: Outputs


class Engine:
    """A loaded bundle. One engine may serve several threads."""

    def __init__(self, options: EngineOptions | None = None) -> None:
        self.options = options = options or EngineOptions()
        bundle = load_bundle(options.model)
        self.model = f"{bundle.manifest.name} {bundle.manifest.version}"
        self.device = choose_device(options.device)
        self._threads = options.threads or usable_cores()
        self._specs = bundle.manifest.networks
        self._networks = {
            role: open_network(bundle, role, self.device, self._threads) for role in self._specs
        }
        self.segment_lumen = LumenSegmenter(self._networks["lumen"], self._specs["lumen"].input_px)

    def analyse(self, run: Run, frame_index: int | None = None, box: Box | None = None) -> Analysis:
        """Find and measure a run's lesions or, given a box, measure the vessel through it."""
        if frame_index is not None and not 0 <= frame_index < len(run.frames):
            raise ValueError(f"There is no frame {frame_index + 1}: the run has {len(run.frames)}.")
        key = choose_key_frame(run, self._threads) if frame_index is None else KeyFrame(frame_index)
        frame = run.frames[key.index]
        analysis = Analysis("analysed", None, key.index, (), run.calibration, self.model)
        measure_in = partial(self._measure, pixel_aspect=run.pixel_aspect)
        if box:
            return replace(analysis, lesions=(_boxed(frame, box, measure_in, run.pixel_aspect),))

        if reason := why_empty(frame):
            return replace(analysis, status="skipped", reason=reason, key_index=None)
        survey = self._see("survey", frame, run.pixel_aspect)
        if reason := why_not_coronary(survey.outputs[2][0]):
            return replace(analysis, status="skipped", reason=reason, key_index=None)

        proposals = self._propose(frame, run.pixel_aspect, survey)
        measured = [_measured(_named(x, survey), frame, measure_in) for x in proposals]
        least = self.options.min_ds_percent
        kept = [x for x in measured if not x.measurement or x.measurement.ds_percent >= least]
        lesions = confirm(distinct(kept), run, key, frame, measure_in, least)
        return replace(analysis, lesions=tuple(sorted(lesions, key=_severity, reverse=True)))

    def propose(self, frame: Frame, min_score: float | None = None) -> tuple[Lesion, ...]:
        """The unmeasured lesions of a frame with square pixels, whatever it shows."""
        return self._propose(frame, 1.0, None, min_score)

    def name_artery(
        self, frame: Frame, regions: Sequence[Outline]
    ) -> list[tuple[Artery | None, str | None]]:
        survey = self._see("survey", frame, 1.0)
        return [_name(region, survey) for region in regions]

    def _see(self, role: Role, frame: Frame, pixel_aspect: float) -> _Seen:
        view = letterbox(frame, self._specs[role].input_px or 512, pixel_aspect)
        return _Seen(view, self._networks[role](view.batch))

    def _propose(
        self,
        frame: Frame,
        pixel_aspect: float,
        survey: _Seen | None,
        min_score: float | None = None,
    ) -> tuple[Lesion, ...]:
        role: Role = "detector" if "detector" in self._specs else "survey"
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


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _name(region: Outline, survey: _Seen) -> tuple[Artery | None, str | None]:
    return name_artery(survey.outputs[1][0], np.array(region) * survey.view.scale)


def _named(lesion: Lesion, survey: _Seen) -> Lesion:
    artery, segment = _name(lesion.region, survey)
    return replace(lesion, artery=artery, segment=segment)


def _measured(lesion: Lesion, frame: Frame, measure_in: Measure) -> Lesion:
    try:
        return replace(lesion, measurement=measure_in(frame, lesion.box, lesion.region))
    except Unmeasurable as reason:
        return replace(lesion, unmeasured_reason=str(reason))


def _boxed(frame: Frame, box: Box, measure_in: partial[Measurement], pixel_aspect: float) -> Lesion:
    rows, columns = frame.shape
    x0, y0, x1, y1 = box
    if not (x0 < x1 and y0 < y1 and 0 < (x0 + x1) / 2 < columns and 0 < (y0 + y1) / 2 < rows):
        raise ValueError(
            f"The box needs X0 < X1, Y0 < Y1 and its middle within {columns} x {rows}."
        )
    box = (max(x0, 0), max(y0, 0), min(x1, columns), min(y1, rows))
    lesion = Lesion(box, 1.0, box_outline(box))
    try:
        measurement = measure_in(frame, (x0, y0, x1, y1), None)
    except Unmeasurable as reason:
        return replace(lesion, unmeasured_reason=str(reason))
    region = diseased_stretch(measurement, (columns, rows), pixel_aspect)
    return replace(lesion, region=region, measurement=measurement)


def _severity(lesion: Lesion) -> float:
    return lesion.measurement.ds_percent if lesion.measurement else lesion.score - 1000
