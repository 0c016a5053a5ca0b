"""Deciding once, from all frames, what a suspect place holds."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from engine.findings import Lesion, Observation, Proposal
from engine.findings.reasons import Refusal
from engine.findings.shapes import box_around
from engine.measure import Unmeasurable
from engine.measure.curves import Points, run_around
from engine.measure.lesion import measure_reading
from engine.measure.narrowing import find_narrowing, further_narrowings
from engine.measure.reading import Reading
from engine.measure.regions import diseased_stretch
from engine.measure.sections import PER_CALIBRE
from engine.temporal.film import Film
from engine.temporal.observing import Look
from engine.temporal.pooling import Pool, pool
from engine.temporal.settling import Settled, settle
from engine.temporal.unmeasured import observations, without_number

PERSISTENT = 0.6
"""The share of frames in which a gap must show, to be a possible occlusion."""
ENOUGH = 0.33
"""The share of frames that must follow one vessel through the lesion, to give a number."""
NEAR_THE_PEAK = 0.5
"""Of the highest certainty along a suspect. Less than half of any would not be reported."""
FLOW_ERROR_CELLS = 3.0
USELESS: tuple[Refusal, ...] = ("gap", "no vessel", "too noisy")
"""A frame that is refused for an overlap or for its reference still has sections to give."""


def decide(film: Film, suspect: Proposal, looks: Mapping[int, Look]) -> list[Lesion]:
    """A lesion for each separate narrowing there, worst first and however mild."""
    reasons = Counter(x.reason for x in looks.values() if x.reason)
    usable = {n: x for n, x in looks.items() if x.reading and x.reason not in USELESS}
    if reasons["gap"] >= PERSISTENT * len(looks):
        return [without_number(film, suspect, looks, "gap")]
    if len(usable) < ENOUGH * len(looks):
        # Frames that show no vessel at all do not speak against a gap that others show.
        is_gap = reasons["gap"] >= ENOUGH * len(looks)
        reason: Refusal = "gap" if is_gap else reasons.most_common(1)[0][0]
        return [without_number(film, suspect, looks, reason)]
    pooled = pool(
        {n: cast(Reading, x.reading) for n, x in usable.items()},
        {n: cast(Points, x.in_key) for n, x in usable.items()},
        FLOW_ERROR_CELLS * film.cell_px,
    )
    if len(pooled.tracks) < ENOUGH * len(looks):
        return [without_number(film, suspect, looks, "inconsistent")]
    if len(looks) > 1:
        pooled = _where_credible(pooled, len(looks))
    worst = settle(pooled, find_narrowing(pooled.reading))
    found = [(pooled, worst)]
    for reading in further_narrowings(pooled.reading, worst.narrowing):
        other = replace(pooled, reading=reading)
        found.append((other, settle(other, find_narrowing(reading, follow_out=False))))
    throats = tuple(settled.narrowing.throat for _, settled in found)

    def measured(pooled: Pool, settled: Settled) -> Lesion:
        narrowing = replace(settled.narrowing, neighbours=throats)
        return _measured(film, suspect, looks, pooled, replace(settled, narrowing=narrowing))

    try:
        lesions = [measured(pooled, worst)]
    except Unmeasurable as refusal:
        # Pooling bridges what single frames miss, so a gap that remains in it persists.
        return [without_number(film, suspect, looks, refusal.reason)]
    for further in found[1:]:
        with suppress(Unmeasurable):
            lesions.append(measured(*further))
    return lesions


def _where_credible(pooled: Pool, frame_count: int) -> Pool:
    """Throats are sought only where enough frames went, and the survey is nearly at its surest.

    A deeper dip elsewhere would not be reported, and would hide the one that should be.
    """
    reading = pooled.reading
    followed = np.sum([x.shared for x in pooled.tracks.values()], axis=0) >= ENOUGH * frame_count
    near = np.ones((1, 2 * PER_CALIBRE + 1), np.uint8)
    diseased = np.array([reading.diseased], np.float32)
    certainty = cv2.dilate(diseased, near)[0] * reading.in_lesion * followed
    if not certainty.any():
        return pooled
    in_lesion = certainty >= NEAR_THE_PEAK * certainty.max()
    return replace(pooled, reading=replace(reading, in_lesion=in_lesion))


def _measured(
    film: Film,
    suspect: Proposal,
    looks: Mapping[int, Look],
    pooled: Pool,
    settled: Settled,
) -> Lesion:
    """The pooled diameters, laid along the vessel in the frame that shows them best."""
    narrowing, throat = settled.narrowing, settled.narrowing.throat
    index = _best_frame(pooled, settled, film.key)
    track = pooled.tracks[index]
    centre, normal = track.of(track.reading.centre), track.of(track.reading.normal)
    laid = replace(pooled.reading, centre=centre, normal=normal / abs(normal))
    shown = run_around(track.shared, throat)
    measurement = measure_reading(laid, narrowing, film.pixel_aspect, shown)

    places, observed, by_frame = {}, {}, settled.ds_percent
    for n, own in settled.by_frame.items():
        centre = pooled.tracks[n].reading.centre
        near = slice(max(own.throat - PER_CALIBRE, 0), own.throat + PER_CALIBRE + 1)
        places[n] = film.places(centre[near])
        observed[n] = Observation(n, film.outline(centre[[own.throat]])[0], round(by_frame[n], 1))
    values = list(by_frame.values())
    region = diseased_stretch(measurement, film.size, film.pixel_aspect)
    artery, segments = film.site(places)
    return Lesion(
        box=box_around(region),
        score=film.certainty(places),
        region=region,
        frame_index=index,
        measurement=measurement,
        artery=artery,
        segments=segments,
        observations=observations(film, suspect, looks, observed),
        ds_spread=round(float(np.ptp(values)), 1) if len(values) > 1 else None,
        ds_interval=settled.ds_interval,
    )


def _best_frame(pooled: Pool, settled: Settled, key: int) -> int:
    """The one that shows most of the vessel, clear of others and most as all frames have it."""
    narrowing = settled.narrowing
    stretch = narrowing.span
    around = slice(max(stretch.start - PER_CALIBRE, 0), stretch.stop + PER_CALIBRE)

    def fault(index: int) -> float:
        track = pooled.tracks[index]
        if not track.shared[narrowing.stretch(0.5)].all():
            return np.inf
        gap = (pooled.diameters[index] - narrowing.diameter) / narrowing.reference
        hidden = 1 - track.of(track.reading.clear)[around].mean()
        off = np.abs(gap[around]).mean() + 0.5 * abs(gap[narrowing.throat])
        return float(off + 0.2 * hidden + 0.2 * (1 - track.shared.mean()) - 0.02 * (index == key))

    best = min(settled.by_frame, key=fault)
    return best if fault(best) < np.inf else pooled.host
