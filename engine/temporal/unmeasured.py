"""A lesion that gets no number: where it lies, and what each frame showed."""

from collections.abc import Mapping

import numpy as np

from engine.findings import Lesion, Observation, Proposal
from engine.findings.reasons import Refusal
from engine.findings.shapes import box_around, middle
from engine.measure.curves import smooth
from engine.measure.sections import PER_CALIBRE
from engine.temporal.film import Film
from engine.temporal.observing import Look

_REACH = 2 * PER_CALIBRE
"""The outline runs this far along the vessel to each side of the throat."""


def without_number(
    film: Film, suspect: Proposal, looks: Mapping[int, Look], reason: Refusal
) -> Lesion:
    showing = {n: x for n, x in looks.items() if x.reason == reason}
    index = min(showing or [film.key], key=lambda n: abs(n - film.key))
    place, covered = film.moved(suspect, index), film.covered_by(suspect)
    score = film.certainty(covered)
    if len(looks) > 1 and (found := _around_the_throat(film, showing or looks)):
        index, place = found
        outline = film.outline(film.to_key(film.points(place.region), index))
        suspect = Proposal(box_around(outline), score, outline)
        covered = film.covered_by(suspect)
    artery, segments = film.site(covered)
    return Lesion(
        box=place.box,
        score=score,
        region=place.region,
        frame_index=index,
        reason=reason,
        artery=artery,
        segments=segments,
        observations=observations(film, suspect, looks, {}),
    )


def observations(
    film: Film,
    suspect: Proposal,
    looks: Mapping[int, Look],
    measured: Mapping[int, Observation],
) -> tuple[Observation, ...]:
    def unmeasured(index: int) -> Observation:
        point = film.outline(film.from_key(film.points((middle(suspect.box),)), index))[0]
        return Observation(index, point, reason=looks[index].reason or "inconsistent")

    return tuple(measured.get(index) or unmeasured(index) for index in sorted(looks))


def _around_the_throat(film: Film, looks: Mapping[int, Look]) -> tuple[int, Proposal] | None:
    """In the frame whose narrowest point the others agree with best.

    A suspect can be a whole diseased artery, whose middle is far from the gap.
    """
    seen = [
        (index, x.reading, x.narrowing, x.in_key[x.narrowing.throat])
        for index, x in looks.items()
        if x.reading and x.narrowing and x.in_key is not None
    ]
    if not seen:
        return None
    throats = np.array([throat for *_, throat in seen])
    index, reading, narrowing, _ = seen[np.abs(throats - throats[:, None]).sum(axis=1).argmin()]
    wanted = narrowing.throat + np.arange(-_REACH, _REACH + 1, 4)
    near = wanted.clip(0, len(reading.centre) - 1)
    # Where the vessel stops at a gap, the outline runs straight on into it.
    onwards = np.gradient(smooth(reading.centre, PER_CALIBRE / 2, degree=1))[near]
    centre = reading.centre[near] + (wanted - near) * onwards
    across = (reading.normal * narrowing.reference / 2)[near]
    region = film.outline(np.concatenate([centre + across, (centre - across)[::-1]]))
    return index, Proposal(box_around(region), 0, region)
