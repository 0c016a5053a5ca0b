"""From each section's diameter to a smooth curve, its reference and its throats."""

from dataclasses import dataclass, replace

import numpy as np

from engine.measure.curves import Flags, Values, ramp, run_around, runs_of, smooth
from engine.measure.reading import Reading
from engine.measure.reference import reference_line
from engine.measure.sections import PER_CALIBRE

SMOOTHING = 0.33
SMOOTHING_RANGE = (1.8, 6.0)
"""In sections."""
PLAIN_LOSS = 0.2
"""A narrowing that loses this much is followed out of its box, to its true throat."""
FURTHEST_OUT = 2 * PER_CALIBRE
SEPARATE_LOSS = 0.25
RECOVERY = 0.5
RECOVERED = 0.15
APART = 3 * PER_CALIBRE
"""Two narrowings are separate if the loss between them falls under `RECOVERY` of the milder one's.
The SYNTAX score counts closer ones than `APART` as one, so there it must fall under `RECOVERED`."""


@dataclass(frozen=True)
class Narrowing:
    """One value a section, in pixels."""

    diameter: Values
    reference: Values
    throat: int
    """The section with the MLD."""
    neighbours: tuple[int, ...] = ()
    """The throats of the other narrowings along this vessel."""

    @property
    def loss(self) -> Values:
        """The share of the reference diameter that is lost."""
        return 1 - self.diameter / self.reference

    def stretch(self, depth: float) -> slice:
        """The sections around the throat that lose more than this share of what it loses."""
        loss = self.loss
        return run_around(loss > depth * loss[self.throat], self.throat)

    @property
    def span(self) -> slice:
        """The lesion's own sections. They end at the widest place before any other narrowing, and
        before the vessel tapers to less than the MLD."""
        loss, throat, whole = self.loss, self.throat, self.stretch(0.1)
        others = np.r_[self.neighbours, np.flatnonzero(self.diameter < self.diameter[throat])]
        first, last = whole.start, whole.stop - 1
        if len(before := others[(first <= others) & (others < throat)]):
            first = int(before.max()) + 1
            first += int(loss[first : throat + 1].argmin())
        if len(after := others[(throat < others) & (others <= last)]):
            last = throat + int(loss[throat : int(after.min())].argmin())
        return slice(first, last + 1)

    def part(self, sections: slice) -> "Narrowing":
        throat, *neighbours = (x - sections.start for x in (self.throat, *self.neighbours))
        return Narrowing(self.diameter[sections], self.reference[sections], throat, (*neighbours,))


def find_narrowing(reading: Reading, follow_out: bool = True) -> Narrowing:
    """The worst one in the reading's lesion, however mild."""
    fitted, weights, in_lesion = reading.diameter, reading.weight, reading.in_lesion
    relevant, forks = reading.clear * reading.nearness, _forks(reading)
    diameter = smooth(fitted, 0.25 * PER_CALIBRE, weights, degree=2)
    reference, _ = reference_line(diameter, relevant, in_lesion, forks, reading.diseased)
    # The distal end of a long box may be thinner than its lesion, by taper alone.
    rough = Narrowing(diameter, reference, _least(diameter / reference, in_lesion))
    if follow_out:
        rough, in_lesion = _followed_out(rough, in_lesion)

    # The shoulders of a long lesion look almost healthy, and would drag the reference down.
    narrowed = rough.stretch(0.5)
    length = narrowed.stop - narrowed.start
    away = np.abs(np.arange(len(diameter)) - (narrowed.start + narrowed.stop - 1) / 2)
    away /= min(length, 5 * PER_CALIBRE, len(diameter) / 3)
    shoulders = ramp(away, 1.1, 0.7) * ramp(rough.loss[rough.throat], 0.1, 0.2)
    reference, _ = reference_line(
        diameter, relevant * (1 - 0.95 * shoulders), in_lesion, forks, reading.diseased
    )

    # Smoothing fills in a short lesion, and without it the least of many noisy diameters in a
    # long one is too small. This window balances the two errors of a local quadratic fit.
    depth = max(rough.loss[rough.throat], 0.02) * reference[rough.throat]
    sigma = SMOOTHING * length * (reading.error[rough.throat] / depth) ** (2 / 9)
    # A dip that barely stands out of the noise is smoothed more, however short it is.
    least = SMOOTHING_RANGE[0] + 3 * float(ramp(depth / reading.error[rough.throat], 6, 2))
    diameter = smooth(fitted, min(max(sigma, least), SMOOTHING_RANGE[1]), weights, degree=2)
    # The image is blurred along the vessel too; this undoes that to first order.
    diameter = np.maximum(2 * diameter - smooth(diameter, reading.blur_along), 0)

    candidates = np.zeros(len(diameter), bool)
    candidates[rough.stretch(0.8)] = True
    throat = _least(diameter, candidates & in_lesion)
    if diameter[throat] > reference[throat]:
        # Nothing in the box is narrowed, and DS is not to be negative.
        reference = reference / reference[throat] * diameter[throat]
    return Narrowing(diameter, reference, throat)


def further_narrowings(reading: Reading, worst: Narrowing) -> list[Reading]:
    """The reading again for each other separate narrowing, with that alone as its lesion."""
    loss, sections = worst.loss, np.arange(len(worst.loss))
    throats, found = [worst.throat], []
    peaks = (loss > SEPARATE_LOSS) & (loss >= np.roll(loss, 1)) & (loss >= np.roll(loss, -1))
    for peak in sorted(np.flatnonzero(peaks & reading.in_lesion).tolist(), key=lambda n: -loss[n]):
        is_apart = all(abs(throat - peak) >= APART for throat in throats)
        own = run_around(loss > min(RECOVERY * loss[peak], 1 if is_apart else RECOVERED), peak)
        if not any(own.start <= throat < own.stop for throat in throats):
            throats.append(peak)
            in_lesion = (own.start <= sections) & (sections < own.stop) & reading.in_lesion
            found.append(replace(reading, in_lesion=in_lesion))
    return found


def _followed_out(rough: Narrowing, in_lesion: Flags) -> tuple[Narrowing, Flags]:
    """Where a box holds only a narrowing's flank, its throat lies just outside."""
    if rough.loss[rough.throat] < PLAIN_LOSS:
        return rough, in_lesion
    same = np.zeros(len(in_lesion), bool)
    same[rough.stretch(0.8)] = True
    same &= np.abs(np.arange(len(same)) - rough.throat) <= FURTHEST_OUT
    return replace(rough, throat=_least(-rough.loss, same)), in_lesion | same


def _forks(reading: Reading) -> list[slice] | None:
    """Where another vessel merges with one wall. A crossing meets both."""
    if not reading.runs_downstream:
        return None
    merging = runs_of(reading.clear < 0.6)
    return [x for x in merging if reading.crossed[x].mean() < 0.4]


def _least(values: Values, among: Flags) -> int:
    return int(np.argmin(np.where(among, values, np.inf)))
