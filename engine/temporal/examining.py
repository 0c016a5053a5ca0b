"""From a suspect place to its lesions: reading it in every frame, and deciding."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from engine.findings import Box, Lesion, Method, Outline, Point, Proposal
from engine.findings.shapes import as_box, box_outline
from engine.measure import Unmeasurable, measure
from engine.measure.route import stretch_between
from engine.measure.vessel import SegmentLumen
from engine.temporal.deciding import decide
from engine.temporal.film import Film
from engine.temporal.observing import Look, look_at
from engine.temporal.reporting import as_proposed


@dataclass(frozen=True)
class Examiner:
    film: Film
    segment_lumen: SegmentLumen
    method: Method
    each: Callable[[Callable, Iterable], Iterable] = map
    """How a beat's frames, or a single frame's suspects, are shared out among threads."""

    def suspects(self, suspects: Sequence[Proposal]) -> list[list[Lesion]]:
        if len(self.film.frames) > 1:
            return [self._examine(x, x.region) for x in suspects]
        alone = replace(self, each=map)
        return list(self.each(lambda x: as_proposed(alone._examine(x, x.region), x), suspects))

    def box(self, box: Box) -> Lesion:
        """The worst narrowing of the vessel through a person's box, however mild."""
        columns, rows = self.film.size
        x0, y0, x1, y1 = box
        shown = as_box((max(x0, 0), max(y0, 0), min(x1, columns), min(y1, rows)))
        worst, *_ = self._examine(Proposal(box, 1.0, box_outline(shown)), None)
        return replace(worst, box=shown, score=1.0)

    def artery(self, box: Box, region: Outline | None) -> Lesion:
        """As `box`, where a person says that it is an artery, and its `region` may say which."""
        place = Proposal(box, 1.0, region or box_outline(box))
        worst, *_ = self._examine(place, region)
        return replace(
            self._alone(place, region) if worst.reason == "catheter" else worst, score=1.0
        )

    def between(self, clicks: tuple[Point, Point]) -> Outline:
        """The region along the vessel that joins two points. Raises Unmeasurable if none does."""
        frame, aspect = self.film.frames[self.film.key], self.film.pixel_aspect
        return stretch_between(frame, clicks, self.segment_lumen, aspect)

    def _examine(self, suspect: Proposal, region: Outline | None) -> list[Lesion]:
        """Without a `region`, the box alone says which vessel is meant."""
        film = self.film
        if self.method == "skeleton":
            return [self._alone(suspect, region)]

        def look(index: int) -> Look:
            moved = film.moved(suspect, index)
            return look_at(film, index, moved.box, region and moved.region, self.segment_lumen)

        looks = dict(zip(film.frames, self.each(look, film.frames), strict=True))
        return decide(film, suspect, looks)

    def _alone(self, suspect: Proposal, region: Outline | None) -> Lesion:
        """In the key frame, without asking where the vessel lies in the tree."""
        film = self.film
        artery, segments = film.site({film.key: film.inside(suspect.region)})
        place = {**vars(suspect), "frame_index": film.key, "artery": artery, "segments": segments}
        try:
            measurement = measure(
                film.frames[film.key],
                suspect.box,
                self.segment_lumen,
                region=region,
                pixel_aspect=film.pixel_aspect,
                method=self.method,
            )
        except Unmeasurable as refusal:
            return Lesion(**place, reason=refusal.reason)
        return Lesion(**place, measurement=measurement)
