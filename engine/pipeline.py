"""Choose a beat, check what it shows, find suspect places, read them in every frame, and decide."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from engine.anatomy.naming import arteries_in_view
from engine.arrays import run_from_array
from engine.arteries import Artery
from engine.cores import usable_cores
from engine.errors import RequestError
from engine.findings import Analysis, Box, Extent, Lesion, Outline, Proposal, Settings
from engine.findings.run import Frame, LazyFrames, Run
from engine.findings.shapes import as_box
from engine.graphics import without_graphics
from engine.images import letterbox
from engine.inference.bundle import Role, load_bundle
from engine.inference.content import LIKE_A_STUMP, why_empty, why_not_coronary
from engine.inference.lumen import LumenSegmenter
from engine.inference.proposers import propose
from engine.inference.runtime import choose_device, open_network
from engine.inference.survey import Survey
from engine.options import EngineOptions
from engine.temporal.beat import Beat, choose_beat
from engine.temporal.examining import Examiner
from engine.temporal.film import Film
from engine.temporal.motion import Motion, follow
from engine.temporal.reporting import is_sure_occlusion, least_score, reported
from engine.temporal.surveying import survey_beat
from engine.temporal.suspects import is_clear, other_limbs, suspects
from engine.threads import analysis_threads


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
        self._thresholds = self._specs[self._proposer].thresholds
        self._networks = {
            role: open_network(bundle, role, self.device, self._threads) for role in self._specs
        }
        self.segment_lumen = LumenSegmenter(self._networks["lumen"], self._specs["lumen"].input_px)

    def analyse(
        self, run: Run | np.ndarray, frame_index: int | None = None, box: Box | None = None
    ) -> Analysis:
        """Find and measure a run's lesions or, given a box, measure the vessel through it.

        With a frame or a box, one frame alone is read.
        """
        if not isinstance(run, Run):
            run = run_from_array(run)
        count, given = len(run.frames), run.frames
        if frame_index is not None and not 0 <= frame_index < count:
            raise RequestError(f"There is no frame {frame_index + 1}: the run has {count}.")
        run = replace(
            run, frames=LazyFrames(count, lambda n: without_graphics(given[n]), keep=True)
        )
        with analysis_threads(self._threads) as pool:
            beat = choose_beat(run, pool) if frame_index is None else Beat.of_one(frame_index)
            if box or self.options.method == "skeleton":
                beat = Beat.of_one(beat.key)
            rows, columns = run.frames[beat.key].shape
            analysis = Analysis(
                "analysed",
                key_index=beat.key,
                calibration=run.calibration,
                model=self.model,
                settings=self._settings(frame_index, box),
                extent=Extent(rows, columns, count, run.pixel_aspect),
            )
            if box:
                return replace(analysis, lesions=(self._boxed(run, beat.key, box),))
            return self._search(analysis, run, beat, pool)

    def examiner(self, run: Run, index: int) -> Examiner:
        """Reads one frame once, for any number of a person's boxes and clicks on it."""
        frames = LazyFrames(len(run.frames), lambda n: without_graphics(run.frames[n]))
        film = self._still(replace(run, frames=frames), index)
        return Examiner(film, self.segment_lumen, self.options.method)

    def propose(self, frame: Frame, min_score: float | None = None) -> tuple[Proposal, ...]:
        """The suspect places of a frame with square pixels, whatever it shows."""
        spec = self._specs[self._proposer]
        view = letterbox(frame, spec.input_px or 512)
        changes = {} if min_score is None else {"score": min_score}
        outputs = self._networks[self._proposer](view.batch)
        return propose(spec.architecture, outputs, spec.thresholds.model_copy(update=changes), view)

    def name_sites(
        self, frame: Frame, regions: Sequence[Outline]
    ) -> list[tuple[Artery | None, tuple[str, ...]]]:
        film = self._still(Run([frame]), 0)
        return [film.site({0: film.inside(region)}) for region in regions]

    def _search(self, analysis: Analysis, run: Run, beat: Beat, pool: Executor) -> Analysis:
        if reason := why_empty(run.frames[beat.key]):
            return replace(analysis, status="skipped", reason=reason, key_index=None)
        survey = partial(pool.map, lambda index: self._survey(run.frames[index], run.pixel_aspect))
        beat, surveys = survey_beat(beat, survey, self._thresholds.score)
        reason = why_not_coronary([x.outputs["content"] for x in surveys.values()])
        skipped = reason and replace(analysis, status="skipped", reason=reason, key_index=None)
        if skipped and reason not in LIKE_A_STUMP:
            return skipped
        film = Film(
            beat.key,
            {index: run.frames[index] for index in beat.read},
            surveys,
            Motion.still(beat.key),
            run.pixel_aspect,
        )
        found = []
        if not is_clear(film, self._thresholds):
            film = replace(film, motion=follow(run.frames, beat, run.pixel_aspect, pool))
            found = self._examine(film, pool)
        least = least_score(film, self._thresholds)
        lesions, left_out = reported(found, least, self.options.min_ds_percent)
        if skipped and not any(map(is_sure_occlusion, lesions)):
            return skipped
        return replace(
            analysis,
            key_index=lesions[0].frame_index if lesions else beat.key,
            lesions=lesions,
            left_out=left_out,
            arteries=arteries_in_view(list(film.surveys.values())),
        )

    def _examine(self, film: Film, pool: Executor) -> list[list[Lesion]]:
        examiner = Examiner(film, self.segment_lumen, self.options.method, pool.map)
        places = suspects(film, self._thresholds)
        found = examiner.suspects(places)
        limbs = [
            limb
            for suspect, (worst, *_) in zip(places, found, strict=True)
            for limb in other_limbs(film, self._thresholds, suspect, worst)
        ]
        return found + examiner.suspects(limbs)

    def _boxed(self, run: Run, index: int, box: Box) -> Lesion:
        rows, columns = run.frames[index].shape
        x0, y0, x1, y1 = box
        if not (x0 < x1 and y0 < y1 and 0 < (x0 + x1) / 2 < columns and 0 < (y0 + y1) / 2 < rows):
            raise RequestError(
                f"The box needs X0 < X1, Y0 < Y1 and its middle within {columns} x {rows}."
            )
        return Examiner(self._still(run, index), self.segment_lumen, self.options.method).box(box)

    def _still(self, run: Run, index: int) -> Film:
        frame = run.frames[index]
        survey = self._survey(frame, run.pixel_aspect)
        return Film(index, {index: frame}, {index: survey}, Motion.still(index), run.pixel_aspect)

    def _survey(self, frame: Frame, pixel_aspect: float) -> Survey:
        view = letterbox(frame, self._specs["survey"].input_px or 512, pixel_aspect)
        outputs = self._networks["survey"](view.batch)
        if detector := self._specs.get("detector"):
            view = letterbox(frame, detector.input_px or 512, pixel_aspect)
            detected = self._networks["detector"](view.batch)
            return Survey(outputs, view, propose("yolo", detected, detector.thresholds, view))
        return Survey(outputs, view)

    def _settings(self, frame_index: int | None, box: Box | None) -> Settings:
        options, thresholds = self.options, self._thresholds
        return Settings(
            options.method,
            options.min_ds_percent,
            thresholds.mask,
            thresholds.score,
            thresholds.min_area_px,
            frame_index,
            box and as_box(box),
        )
