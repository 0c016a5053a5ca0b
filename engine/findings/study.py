"""A study: a pure function of its runs' analyses and views, in whatever order they come."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from engine.arteries import Artery, artery_of, site_name
from engine.findings.analysis import Analysis
from engine.findings.lesion import severity
from engine.findings.review import Signature
from engine.findings.sighting import Sighting, StudyRun, common_segments, joined, may_be_one

Coverage = Literal["seen", "not seen", "unknown"]
ARTERIES: tuple[Artery, ...] = get_args(Artery)


@dataclass(frozen=True)
class StudyLesion:
    number: int
    """From 1, worst first."""
    sightings: tuple[Sighting, ...]
    """In the order of their runs, and never averaged: a stent may lie between two of them."""
    may_be: tuple[int, ...] = ()
    """The numbers of lesions that might be this one again, and were therefore not joined to it."""

    @property
    def lead(self) -> Sighting:
        return _lead(self.sightings)

    @property
    def segments(self) -> tuple[str, ...]:
        """Those that every view allows."""
        return common_segments(self.sightings)

    @property
    def artery(self) -> Artery | None:
        arteries = set(map(artery_of, self.segments))
        return arteries.pop() if len(arteries) == 1 else self.lead.artery

    @property
    def site(self) -> str | None:
        return site_name(self.segments) or self.artery


@dataclass(frozen=True)
class Study:
    id: str
    """The Study Instance UID."""
    runs: tuple[StudyRun, ...]
    """Always in order of time: by the clock if every run has one, and otherwise by number."""
    signature: Signature | None = None

    def __post_init__(self) -> None:
        if len({run.view.id for run in self.runs}) < len(self.runs):
            raise ValueError("A study holds each run once.")
        timed = all(run.view.started for run in self.runs)

        def place(run: StudyRun) -> tuple[object, ...]:
            view = run.view
            numbers = view.series_number or 0, view.instance_number or 0
            return timed and view.started, *numbers, view.plane or "", view.id

        object.__setattr__(self, "runs", tuple(sorted(self.runs, key=place)))

    @cached_property
    def lesions(self) -> tuple[StudyLesion, ...]:
        sightings = [Sighting(run, lesion) for run in self.runs for lesion in run.analysis.lesions]
        groups = [tuple(sorted(g, key=lambda x: self.number_of(x.run))) for g in joined(sightings)]
        # Equally bad lesions keep the order that they have in their runs.
        groups.sort(key=lambda group: sightings.index(_lead(group)))
        groups.sort(key=lambda group: severity(_lead(group).lesion), reverse=True)
        numbered = list(enumerate(groups, 1))
        return tuple(
            StudyLesion(number, group, tuple(n for n, x in numbered if may_be_one(group, x)))
            for number, group in numbered
        )

    @property
    def analysed(self) -> tuple[StudyRun, ...]:
        return tuple(run for run in self.runs if run.analysis.status == "analysed")

    @property
    def failed(self) -> tuple[StudyRun, ...]:
        return tuple(run for run in self.runs if run.analysis.status == "failed")

    @property
    def reviewers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for run in self.runs for name in run.analysis.reviewers))

    def number_of(self, run: StudyRun) -> int:
        """From 1."""
        return [x.view.id for x in self.runs].index(run.view.id) + 1

    def name_of(self, run: StudyRun) -> str:
        """By its series and instance numbers in the PACS, as far as it takes to tell it apart."""
        view = run.view
        alike = [x.view for x in self.runs if x.view.series_number == view.series_number]
        if len(alike) == 1 and view.series_number is not None:
            return f"S{view.series_number}"
        if not view.name or sum((x.name, x.plane) == (view.name, view.plane) for x in alike) > 1:
            return f"run {self.number_of(run)}"
        return view.name + (view.plane or "")

    def runs_showing(self, artery: Artery) -> tuple[StudyRun, ...]:
        return tuple(run for run in self.analysed if artery in arteries_in(run))

    def coverage(self, artery: Artery) -> Coverage:
        """Unknown where an analysed run does not say which arteries it shows, or could not tell."""
        if self.runs_showing(artery):
            return "seen"
        return "not seen" if all(map(_stated_arteries, self.analysed)) else "unknown"

    def runs_without(self, lesion: StudyLesion) -> tuple[StudyRun, ...]:
        """Those that show its artery, and neither it nor a lesion that may be it."""
        numbers = lesion.number, *lesion.may_be
        shown = {x.run.view.id for n in numbers for x in self.lesions[n - 1].sightings}
        runs = self.runs_showing(lesion.artery) if lesion.artery else ()
        return tuple(run for run in runs if run.view.id not in shown)

    def runs_against(self, lesion: StudyLesion) -> tuple[StudyRun, ...]:
        """The other runs in which a person has overruled a finding at its site."""
        shown = {x.run.view.id for x in lesion.sightings}
        return tuple(
            run
            for run in self.runs
            if run.view.id not in shown
            and any({*x.segments} & {*lesion.segments} for x in run.analysis.overruled)
        )


def is_run(analysis: Analysis) -> bool:
    """A dose report or one of our own results is in the study too, but hides no artery."""
    return analysis.reason not in ("own result", "not an angiogram")


def arteries_in(run: StudyRun) -> tuple[Artery, ...]:
    shown = {*_stated_arteries(run), *(Sighting(run, x).artery for x in run.analysis.lesions)}
    return tuple(artery for artery in ARTERIES if artery in shown)


def _stated_arteries(run: StudyRun) -> tuple[Artery, ...]:
    return run.analysis.arteries or ()


def _lead(sightings: tuple[Sighting, ...]) -> Sighting:
    """The worst reliable view. An unsteady number still leads one that is absent."""

    def rank(sighting: Sighting) -> tuple[bool, bool, float]:
        lesion = sighting.lesion
        return lesion.kind != "unmeasured", sighting.is_steady, severity(lesion)

    return max(sightings, key=rank)
