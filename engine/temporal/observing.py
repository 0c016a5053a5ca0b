"""Reading one suspect place in each frame of a beat."""

from dataclasses import dataclass, replace

from engine.anatomy.course import on_course
from engine.findings import Box, Outline
from engine.findings.reasons import Refusal
from engine.images import read_map
from engine.measure import Unmeasurable
from engine.measure.checks import reason_to_refuse
from engine.measure.curves import Points
from engine.measure.narrowing import Narrowing, find_narrowing
from engine.measure.reading import Reading, read_vessel
from engine.measure.vessel import SegmentLumen, find_vessel
from engine.temporal.film import Film


@dataclass(frozen=True)
class Look:
    """What one frame shows at a suspect place."""

    reason: Refusal | None
    """Why that frame alone would give no number."""
    reading: Reading | None = None
    in_key: Points | None = None
    """The reading's centreline, moved to the key frame."""
    narrowing: Narrowing | None = None


def look_at(
    film: Film, index: int, box: Box, region: Outline | None, segment_lumen: SegmentLumen
) -> Look:
    try:
        vessel = find_vessel(film.frames[index], box, region, segment_lumen, film.pixel_aspect)
        reading = read_vessel(vessel)
        survey, places = film.surveyed(index, film.places(reading.centre))
        reading = replace(reading, diseased=read_map(survey.lesion, places))
        if film.tree:
            on_tree = read_map(survey.vessel, places)
            downstream = film.tree.downstream(film.places(film.to_key(reading.centre, index)))
            reading = on_course(reading, on_tree, downstream, film.cell_px)
    except Unmeasurable as refusal:
        return Look(refusal.reason)
    narrowing, in_key = find_narrowing(reading), film.to_key(reading.centre, index)
    return Look(reason_to_refuse(reading, narrowing), reading, in_key, narrowing)
