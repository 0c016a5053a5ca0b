"""A lesion as one run of a study shows it, and which of these are the same lesion."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from engine.arteries import Artery, artery_of
from engine.findings.analysis import Analysis
from engine.findings.lesion import Lesion
from engine.findings.view import View

MAX_CALIBRE_RATIO = 1.4
"""Between two views of one place, each calibrated from its geometry to within about 15%."""
MAX_STEADY_POINTS = 20.0
"""Of DS: the width of its interval, or else its range over frames. It is a whole grade."""

_BRANCHES = {
    "1": ("2",),
    "2": ("3",),
    "3": ("4", "16"),
    "16": ("16a", "16b", "16c"),
    "5": ("6", "11", "12"),
    "6": ("7", "9", "9a"),
    "7": ("8", "9", "9a", "10", "10a"),
    "11": ("12", "12a", "12b", "13"),
    "13": ("12b", "14", "14a", "14b", "15"),
}
_FORKS = [{trunk, *branches} for trunk, branches in _BRANCHES.items()]


@dataclass(frozen=True)
class StudyRun:
    view: View
    analysis: Analysis


@dataclass(frozen=True)
class Sighting:
    run: StudyRun
    lesion: Lesion

    @property
    def artery(self) -> Artery | None:
        arteries = set(map(artery_of, self.lesion.segments))
        return arteries.pop() if len(arteries) == 1 else self.lesion.artery

    @property
    def reference_mm(self) -> float | None:
        measured = self.lesion.measurement
        return self.run.analysis.to_mm(measured.reference_px) if measured else None

    @property
    def is_steady(self) -> bool:
        """Whether the frames of its run agree on its DS."""
        low, high = self.lesion.ds_interval or (0, self.lesion.ds_spread or 0)
        return high - low <= MAX_STEADY_POINTS


def common_segments(sightings: Sequence[Sighting]) -> tuple[str, ...]:
    first, *others = (sighting.lesion.segments for sighting in sightings)
    return tuple(segment for segment in first if all(segment in other for other in others))


def joined(sightings: Sequence[Sighting]) -> list[list[Sighting]]:
    """Groups those that can only be one lesion. Whatever could belong to two groups stays alone."""

    def is_only_match(one: Sighting, other: Sighting) -> bool:
        matches = [x for x in sightings if x.run is other.run and _fits(one, x)]
        return len(matches) == 1 and matches[0] is other

    def belongs(one: Sighting, group: list[Sighting]) -> bool:
        mutual = all(is_only_match(one, x) and is_only_match(x, one) for x in group)
        return mutual and bool(common_segments([one, *group]))

    groups: list[list[Sighting]] = []
    # Sure sites go first, so that "proximal or mid" meets both of the lesions that it might be.
    for sighting in sorted(sightings, key=lambda x: len(x.lesion.segments)):
        homes = [group for group in groups if belongs(sighting, group)]
        if len(homes) == 1:
            homes[0].append(sighting)
        else:
            groups.append([sighting])
    return groups


def _fits(one: Sighting, other: Sighting) -> bool:
    """DS plays no part: an eccentric lesion's differs between views, and a stent changes it."""
    calibres = [mm for mm in (one.reference_mm, other.reference_mm) if mm]
    alike = not calibres or max(calibres) <= MAX_CALIBRE_RATIO * min(calibres)
    return one.run is not other.run and alike and bool(common_segments([one, other]))


def may_be_one(group: Sequence[Sighting], other: Sequence[Sighting]) -> bool:
    """No run shows both, and their sites are unsure, the same or next to each other."""
    if any(a.run is b.run for a, b in product(group, other)):
        return False
    here, there = common_segments(group), common_segments(other)
    if here and there:
        return any({a, b} <= fork for a, b, fork in product(here, there, _FORKS))
    return len({x.artery for x in (*group, *other)} - {None}) <= 1
