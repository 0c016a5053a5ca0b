"""Lists a period's angiography studies, all of them, from a PACS that may cap its answers.

A PACS may cut an answer short without a word, at a limit that it does not tell. But that limit is
no lower than its longest answer so far, so any shorter answer is whole. The rest are asked again
in halves: by date, and within one day by time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial

from dicom_node.backfill.archive import Matches
from dicom_node.network.outgoing import PeerError
from dicom_node.reading.header import number
from dicom_node.service.intake import storable

DAYS_A_QUERY = 32
DAY_S = 86400
LIKELY_CAP = 50
"""An answer this long that cannot be split is doubted, even if the PACS has shown no cap."""

Find = Callable[..., Matches]


@dataclass(frozen=True, slots=True)
class ArchivedStudy:
    uid: str
    day: str
    """As the PACS gave it: YYYYMMDD."""
    series_count: int | None


@dataclass(frozen=True)
class Selection:
    since: date
    until: date
    patient_ids: Sequence[str] | None = None
    description: str = ""


@dataclass(frozen=True)
class Period:
    first: date
    last: date
    from_s: int = 0
    to_s: int = DAY_S

    def matching(self) -> dict[str, str]:
        first, last = (day.isoformat().replace("-", "") for day in (self.first, self.last))
        times = "-".join(
            f"{s // 3600:02}{s // 60 % 60:02}{s % 60:02}" if 0 < s < DAY_S else ""
            for s in (self.from_s, self.to_s)
        )
        return {"StudyDate": f"{first}-{last}", "StudyTime": "" if times == "-" else times}

    def halves(self) -> tuple["Period", ...]:
        if self.first < self.last:
            middle = self.first + (self.last - self.first) // 2
            return replace(self, first=middle + timedelta(days=1)), replace(self, last=middle)
        # They share a second, so that no fraction of one falls between them.
        middle_s = (self.from_s + self.to_s) // 2
        if middle_s == self.from_s:
            return ()
        return replace(self, from_s=middle_s), replace(self, to_s=middle_s)


@dataclass
class Search:
    """`studies` grows as `run` is iterated."""

    find: Find
    selection: Selection
    studies: dict[str, ArchivedStudy] = field(default_factory=dict)
    _longest: int = 0
    _is_capped: bool = False
    _unsplit: list[tuple[date, Matches]] = field(default_factory=list)

    def run(self) -> Iterator[float]:
        """Yields the share that is done. Raises PeerError."""
        queries = list(_queries(self.selection))
        for done, (period, patient_id) in enumerate(queries, 1):
            self._complete(period, patient_id, self._ask(period, patient_id))
            yield done / len(queries)

    def doubtful_days(self) -> list[date]:
        """Days on which the PACS may hold more studies than it would list."""
        is_cap = self._is_capped or self._longest >= LIKELY_CAP
        return sorted(
            {
                day
                for day, matches in self._unsplit
                if matches.status or (is_cap and len(matches.answers) == self._longest)
            }
        )

    def _complete(self, period: Period, patient_id: str, matches: Matches) -> set[str]:
        """Asks again where the answer may be cut, and returns the UIDs of all that it saw."""
        seen = _uids(matches)
        if not matches.status and len(matches.answers) < max(self._longest, 2):
            return seen
        halves = {half: self._ask(half, patient_id) for half in period.halves()}
        if not halves and not seen:
            raise PeerError(f"it answered C-FIND with {matches.status:04X}")
        is_one_day = period.first == period.last
        # The PACS ignores times, or these studies have one and the same.
        is_no_use = is_one_day and seen and all(_uids(half) == seen for half in halves.values())
        within = set[str]()
        for half, answer in () if is_no_use else halves.items():
            within |= self._complete(half, patient_id, answer)
        self._is_capped |= bool(within - seen)
        # A study without a time is in neither half.
        if is_no_use or (is_one_day and seen - within):
            self._unsplit.append((period.first, matches))
        return seen | within

    def _ask(self, period: Period, patient_id: str) -> Matches:
        matches = self.find(
            "STUDY",
            **period.matching(),
            StudyInstanceUID="",
            ModalitiesInStudy="XA",
            NumberOfStudyRelatedSeries="",
            PatientID=patient_id,
            StudyDescription=self.selection.description,
        )
        self._longest = max(self._longest, len(matches.answers))
        for answer in matches.answers:
            uid = storable(answer.get("StudyInstanceUID") or "")
            # To a PACS, * and ? in an ID are wild, and some match any part of one.
            if uid and patient_id in ("", storable(answer.get("PatientID"))):
                series_count = number(answer, "NumberOfStudyRelatedSeries")
                day = storable(answer.get("StudyDate") or "").replace(".", "")
                self.studies[uid] = ArchivedStudy(
                    uid, day, int(series_count) if series_count else None
                )
        return matches


def angiography_series(find: Find, study: ArchivedStudy) -> list[str] | None:
    """The UIDs of the study's XA series; None if the PACS may not have listed them all."""
    ask = partial(find, "SERIES", StudyInstanceUID=study.uid, SeriesInstanceUID="")
    matches = ask(Modality="")
    listed = len(matches.answers)
    is_short = listed < study.series_count if study.series_count else listed >= LIKELY_CAP
    if matches.status or is_short or not listed:
        matches = ask(Modality="XA")
        if matches.status or not 0 < len(matches.answers) < listed:
            return None
    uids = [
        storable(series.get("SeriesInstanceUID") or "")
        for series in matches.answers
        if series.get("Modality") in ("XA", "", None)
    ]
    return list(dict.fromkeys(uids)) if all(uids) else None


def _queries(selection: Selection) -> Iterator[tuple[Period, str]]:
    if selection.patient_ids is not None:
        for patient_id in selection.patient_ids:
            yield Period(selection.since, selection.until), patient_id
        return
    first_day = selection.since.toordinal()
    for last in range(selection.until.toordinal(), first_day - 1, -DAYS_A_QUERY):
        first = max(last - DAYS_A_QUERY + 1, first_day)
        yield Period(date.fromordinal(first), date.fromordinal(last)), ""


def _uids(matches: Matches) -> set[str]:
    return {str(answer.get("StudyInstanceUID")) for answer in matches.answers}
