from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset

from dicom_node.backfill.archive import Matches
from dicom_node.backfill.finding import ArchivedStudy, Search, Selection, angiography_series
from dicom_node.network.outgoing import PeerError

QUARTER = Selection(date(2020, 1, 1), date(2020, 3, 31))
DAYS = ("20191231", "20200101", "20200228", "20200229", "20200331", "20200401")


def answer(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def archive(moments, cap, at_cap="silent", matches_times=True):
    """A C-FIND over studies at these (day, time), whose UIDs are their places in the list."""

    def within(value, span):
        low, _, high = span.partition("-")
        return not span or (bool(value) and low <= value <= (high or "9"))

    def find(_level, **keys):
        find.calls += 1
        found = [
            answer(StudyInstanceUID=str(number), StudyDate=day, PatientID=f"P{number}")
            for number, (day, time) in enumerate(moments)
            if within(day, keys["StudyDate"])
            and (within(time, keys["StudyTime"]) or not matches_times)
        ]
        if len(found) <= cap or at_cap == "silent":
            return Matches(found[:cap], 0)
        return Matches(found[:cap], 0xFE00) if at_cap == "cancel" else Matches([], 0xA700)

    find.calls = 0
    return find


def search(find, selection=QUARTER):
    searching = Search(find, selection)
    assert list(searching.run())[-1] == 1
    return searching


TIMES = st.integers(0, 8639).map(lambda n: f"{n // 360:02}{n // 6 % 60:02}{n % 6}0.5")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(DAYS), TIMES), unique=True, max_size=25),
    st.integers(2, 30),
    st.sampled_from(("silent", "cancel", "refuse")),
)
def test_every_study_is_found_however_the_pacs_caps_its_answers(moments, cap, at_cap):
    found = search(archive(moments, cap, at_cap))
    inside = {str(number) for number, (day, _) in enumerate(moments) if day in DAYS[1:-1]}
    assert (found.studies.keys(), found.doubtful_days()) == (inside, [])


@pytest.mark.parametrize("at_cap", ["silent", "cancel"])
@pytest.mark.parametrize(("time", "matches_times"), [("", True), ("1030", True), ("1030", False)])
def test_a_full_day_that_cannot_be_split_is_reported(time, matches_times, at_cap):
    moments = [("20200302", time)] * 5 + [("20200331", "0900")]
    find = archive(moments, 3, at_cap, matches_times)
    assert search(find).doubtful_days() == [date(2020, 3, 2)]
    assert find.calls < 60


def test_studies_of_one_moment_on_a_pacs_without_a_cap_raise_no_doubt():
    found = search(archive([("20200302", "")] * 5, 1000))
    assert (len(found.studies), found.doubtful_days()) == (5, [])


def test_a_pacs_that_refuses_every_query_is_an_error():
    with pytest.raises(PeerError, match="C000"):
        search(lambda *_, **__: Matches([], 0xC000))


def test_only_exactly_the_listed_patients_are_taken():
    selection = Selection(QUARTER.since, QUARTER.until, ["P1", "P*"])
    moments = [("20200302", f"10{minute:02}") for minute in range(12)]
    assert list(search(archive(moments, 100), selection).studies) == ["1"]


@pytest.mark.parametrize(("declared", "expected"), [(2, ["1"]), (None, ["1"]), (3, None)])
def test_a_study_whose_series_are_not_all_listed_is_fetched_whole(declared, expected):
    series = [answer(SeriesInstanceUID=uid, Modality=m) for uid, m in (("1", "XA"), ("2", "CT"))]
    study = ArchivedStudy("9", "20200302", declared)
    assert angiography_series(lambda *_, **__: Matches(series, 0), study) == expected
