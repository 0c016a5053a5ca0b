"""Laying several frames' readings of one vessel along each other, and taking what they agree on.

A crossing, the diaphragm or a wrong turn spoils some sections of some frames, and is outvoted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from engine.measure.curves import Flags, Points, Values, median, run_around, smooth
from engine.measure.reading import Reading
from engine.measure.sections import PER_CALIBRE

_SAME_VESSEL = 1.0
"""In calibres: two centrelines that are further apart have parted."""
_SLIP = 1.5
"""In calibres: how far optical flow may slip along a vessel, where little marks its progress."""
_SLIP_COST = 0.002
_SLIP_REACH = 3.0
"""In calibres: the slip changes little within this."""
_FORK_WEIGHT = 0.02
_LEAST_SHARED = 2 * PER_CALIBRE
_SCATTER = 0.12
"""Of the calibre. A frame this far from the others' median counts half."""


@dataclass(frozen=True)
class Track:
    """One frame's reading, along the pooled one. Each array has a value for each pooled section."""

    reading: Reading
    at: Values
    """The fractional section of its own."""
    shared: Flags

    def of(self, values: np.ndarray) -> np.ndarray:
        return np.interp(self.at, np.arange(len(values)), values)


@dataclass(frozen=True)
class Pool:
    reading: Reading
    """It has the course of the frame that most others agree with."""
    host: int
    tracks: dict[int, Track]
    """Of the frames that followed the same vessel through the lesion."""
    diameters: dict[int, Values]
    """Each of those frames' own, brought to one magnification."""


def pool(readings: Mapping[int, Reading], in_key: Mapping[int, Points], slack_px: float) -> Pool:
    """`in_key` has each centreline moved to the key frame, which is right to about `slack_px`."""

    def tracks_along(host: int) -> dict[int, Track]:
        found = {
            n: _track(readings[host], in_key[host], reading, in_key[n], slack_px)
            for n, reading in readings.items()
            if n != host
        }
        count = len(readings[host].centre)
        found[host] = Track(readings[host], np.arange(count, dtype=float), np.ones(count, bool))
        return {n: track for n, track in found.items() if track}

    def support(host: int) -> float:
        reading = readings[host]
        worth = reading.nearness + reading.in_lesion
        return sum(float(worth @ x.shared) for x in options[host].values()) * reading.step_px

    options = {host: tracks_along(host) for host in readings}
    host = max(options, key=support)
    own, tracks = readings[host], options[host]
    if len(tracks) < 2:
        return Pool(own, host, tracks, {host: own.diameter})
    template = _combine(host, tracks).reading
    along = np.arange(len(own.centre)) / (_SLIP_REACH * PER_CALIBRE)
    window = np.exp(-0.5 * (along - along[:, None]) ** 2)
    slid = {n: x if n == host else _slid(x, template, window) for n, x in tracks.items()}
    return _combine(host, slid)


def _track(
    host: Reading, course: Points, other: Reading, other_course: Points, slack_px: float
) -> Track | None:
    tolerance = _SAME_VESSEL * host.calibre_px + slack_px / 2
    sections, lesion = np.arange(len(course)), np.flatnonzero(host.in_lesion)
    gaps = other_course.astype(np.complex64) - course[::3, None].astype(np.complex64)
    away = np.abs(sections[::3] - lesion.mean())
    in_lesion = gaps[away <= len(lesion) / 2 + PER_CALIBRE]
    drift = in_lesion[np.arange(len(in_lesion)), np.abs(in_lesion).argmin(1)]
    drift = complex(median(drift.real), median(drift.imag))
    if abs(drift) > host.calibre_px + 2 * slack_px:
        return None
    distances = np.abs(gaps - drift)
    nearest = distances.argmin(axis=1)
    close = distances.min(axis=1) < tolerance
    inner = close & (nearest > 0) & (nearest < len(other_course) - 1)
    if not inner.any():
        return None
    core = run_around(inner, int(np.argmin(np.where(inner, away, np.inf))))
    here, there = sections[::3][core], nearest[core]
    if here[-1] - here[0] < _LEAST_SHARED:
        return None
    # Foreshortening changes lengths a little. Flow can change them far more, wrongly.
    centred = here - (here[0] + here[-1]) / 2
    slope, even = centred @ there / (centred @ centred), host.step_px / other.step_px
    slope = np.copysign(even * min(max(abs(slope) / even, 0.8), 1.25), slope)
    middle = np.argsort(away[core])[:10]
    at = slope * sections + median((there - slope * here)[middle])
    shared = (here[0] - 3 <= sections) & (sections <= here[-1] + 3)
    return Track(other, at, shared & _within(at, other))


def _within(at: Values, reading: Reading) -> Flags:
    return (at > -0.5) & (at < len(reading.centre) - 0.5)


def _slid(track: Track, template: Reading, window: np.ndarray) -> Track:
    """Slides each part of a frame's curve to where its dips and forks fit the others' best.

    `window` says, for each two sections, how much the fit at one counts at the other.
    """
    reading = track.reading
    slips = np.arange(-_SLIP * PER_CALIBRE, _SLIP * PER_CALIBRE + 1)
    at, own = track.at + slips[:, None], np.arange(len(reading.centre))
    weights = track.shared * _within(at, reading) + 1e-6
    coverage = weights @ window

    def nearby(values: np.ndarray) -> np.ndarray:
        return (values * weights) @ window / coverage

    misfit = _FORK_WEIGHT * nearby((np.interp(at, own, reading.clear) - template.clear) ** 2)
    for ours, theirs in (
        (reading.diameter, template.diameter),
        (np.sqrt(reading.area), np.sqrt(template.area)),
    ):
        gap = (np.interp(at, own, smooth(ours, 2)) - smooth(theirs, 2)) / template.calibre_px
        misfit += nearby(np.minimum((gap - nearby(gap)) ** 2, 0.05))
    misfit += _SLIP_COST * (slips[:, None] / PER_CALIBRE) ** 2
    # A slip counts for as much as it stands out from the others.
    sureness = track.shared * (np.median(misfit, axis=0) - misfit.min(axis=0))
    best = track.at + smooth(slips[misfit.argmin(axis=0)], _SLIP_REACH * PER_CALIBRE, sureness)
    return Track(reading, best, track.shared & _within(best, reading))


def _combine(host: int, tracks: dict[int, Track]) -> Pool:
    def stacked(name: str) -> np.ndarray:
        return np.array([track.of(getattr(track.reading, name)) for track in tracks.values()])

    own = tracks[host]
    shared = np.array([track.shared for track in tracks.values()])
    diameters, clear = stacked("diameter"), stacked("clear")
    weights = shared * stacked("weight") * (0.15 + clear) + 1e-9
    # The heart moves towards the detector and away, and filling varies.
    middle = _median(diameters, weights)
    gain = (weights * middle).sum(axis=1) / (weights * diameters).sum(axis=1).clip(1e-9)
    gain = (gain / np.median(gain)).clip(0.8, 1.25)[:, None]
    diameters = diameters * gain
    stray = (diameters - _median(diameters, weights)) / (_SCATTER * own.reading.calibre_px)
    weights = weights / (1 + stray**2)

    def mean(values: np.ndarray) -> Values:
        return (weights * values).sum(axis=0) / weights.sum(axis=0)

    share = shared.mean(axis=0)
    reading = replace(
        own.reading,
        centre=own.of(own.reading.centre),
        normal=own.of(own.reading.normal),
        diameter=mean(diameters),
        weight=mean(stacked("weight")),
        error=mean(stacked("error")) / np.sqrt(shared.sum(axis=0).clip(1)),
        mask_width=mean(stacked("mask_width")),
        area=mean(stacked("area") * gain**2),
        clear=mean(clear),
        crossed=mean(stacked("crossed")),
        diseased=mean(stacked("diseased")),
        nearness=own.reading.nearness * np.minimum(2 * share, 1),
        contrast_to_noise=float(np.median([x.reading.contrast_to_noise for x in tracks.values()])),
    )
    return Pool(reading, host, tracks, dict(zip(tracks, diameters, strict=True)))


def _median(values: np.ndarray, weights: np.ndarray) -> Values:
    """Weighted, down each column."""
    order = np.argsort(values, axis=0)
    total = np.cumsum(np.take_along_axis(weights, order, 0), axis=0)
    rank = np.argmax(total >= total[-1] / 2, axis=0)
    return np.take_along_axis(values, order, 0)[rank, np.arange(values.shape[1])]
