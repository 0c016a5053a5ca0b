"""A study joins what can only be one lesion, and says what it did not see."""

import json
from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.findings import Analysis, study_layout, study_wording
from engine.findings.run import Calibration
from engine.findings.sighting import StudyRun
from engine.findings.study import Study
from engine.findings.view import View
from harness.findings import sited, unmeasured_at

BALLOON = Analysis("skipped", "balloon")
FAILED = Analysis("failed", "unreadable")


def analysed(*lesions, **fields):
    return Analysis("analysed", None, 0, lesions, Calibration(0.25, 0.25, "isocentre"), **fields)


def study_of(*analyses):
    views = (View(f"1.{n}", n, 1, angles=((-30.0, 20.0),)) for n in range(1, 100))
    return Study("1", tuple(map(StudyRun, views, analyses)))


def joined(study):
    return [(x.site, [study.number_of(s.run) for s in x.sightings]) for x in study.lesions]


def test_a_lesion_in_three_views_is_one_and_its_worst_view_leads():
    study = study_of(*(analysed(sited("6", ds_percent=ds)) for ds in (55, 72, 60)))
    assert joined(study) == [("proximal LAD", [1, 2, 3])]
    assert study.lesions[0].lead.lesion.ds_percent == 72
    assert study_wording.findings(study) == "1 lesion, proximal LAD DS 72%"


def test_a_view_whose_frames_disagree_does_not_lead_and_is_not_hidden():
    study = study_of(analysed(sited("6", ds_percent=85, ds_spread=35.0)), analysed(sited("6")))
    (lesion,) = study.lesions
    assert lesion.lead.lesion.ds_percent == 65
    assert study_wording.notes(study, lesion) == ["S1 reads DS 85%, but its frames disagree."]


def test_a_number_leads_an_unmeasured_view_and_a_possible_occlusion_leads_both():
    unmeasured, gap = (replace(unmeasured_at(9, 9, x), segments=("6",)) for x in ("overlap", "gap"))
    runs = [analysed(unmeasured), analysed(sited("6", ds_spread=35.0)), analysed(gap)]
    assert study_of(*runs[:2]).lesions[0].lead.lesion.kind == "stenosis"
    assert study_of(*runs).lesions[0].lead.lesion.kind == "possible occlusion"


def test_a_sure_site_narrows_an_unsure_one():
    assert joined(study_of(analysed(sited("6", "7")), analysed(sited("7")))) == [
        ("mid LAD", [1, 2])
    ]


@pytest.mark.parametrize(
    "runs",
    [
        pytest.param([[sited("6")], [sited("7")]], id="next segment"),
        pytest.param([[sited("6")], [sited(artery="LAD")]], id="artery alone"),
        pytest.param([[sited()], [sited()]], id="no site"),
        pytest.param([[sited("6")], [sited("6", reference_px=7)]], id="another calibre"),
        pytest.param([[sited("7"), sited("7", x=90)], [sited("7")]], id="two in a segment"),
        pytest.param([[sited("6")], [sited("7")], [sited("6", "7")]], id="either of two"),
    ],
)
def test_what_may_be_two_is_not_joined_and_the_doubt_is_stated(runs):
    study = study_of(*(analysed(*lesions) for lesions in runs))
    assert len(study.lesions) == sum(map(len, runs))
    assert all(lesion.may_be for lesion in study.lesions)
    assert study_wording.findings(study).startswith("Up to")


def test_lesions_far_apart_or_in_one_run_are_not_in_doubt():
    study = study_of(analysed(sited("6"), sited("7", x=90)), analysed(sited("2")))
    assert [lesion.may_be for lesion in study.lesions] == [(), (), ()]


def test_runs_around_a_balloon_keep_their_order_and_their_own_figures():
    study = study_of(
        analysed(sited("6", ds_percent=80)), BALLOON, analysed(sited("6", ds_percent=32))
    )
    (lesion,) = study.lesions
    assert [x.lesion.ds_percent for x in lesion.sightings] == [80, 32]
    assert study_wording.notes(study, lesion) == ["Measured before the balloon of S2."]


def test_the_clock_orders_runs_only_if_every_run_has_one():
    early, late = (datetime(2024, 1, 31, hour) for hour in (8, 9))
    views = [View("a", 1, started=late), View("b", 2, started=early), View("c", 3)]
    orders = (Study("1", tuple(StudyRun(v, FAILED) for v in views[:n])).runs for n in (2, 3))
    assert ["".join(run.view.id for run in runs) for runs in orders] == ["ba", "abc"]


def test_failed_runs_are_in_the_headline_and_nothing_analysed_is_not_called_clear():
    assert study_wording.headline(study_of(analysed(), FAILED)) == (
        "No lesion detected; 1 of 2 runs failed"
    )
    assert study_wording.headline(study_of(BALLOON)) == "Not analysed"


def test_an_artery_that_no_run_shows_is_not_seen_and_a_run_without_the_lesion_is_named():
    left = ("left main", "LAD", "circumflex")
    study = study_of(analysed(sited("6"), arteries=left), analysed(arteries=left))
    assert study_wording.headline(study) == "1 lesion, proximal LAD DS 65%; RCA not seen"
    assert study_wording.notes(study, study.lesions[0]) == ["Not found in S2."]


def test_an_artery_is_unknown_where_an_analysis_does_not_say_what_it_shows():
    study = study_of(analysed(sited("6")))
    assert (study.coverage("LAD"), study.coverage("RCA")) == ("seen", "unknown")


SITES = st.sampled_from([(), ("6",), ("7",), ("6", "7"), ("2",), ("9",)])
LESIONS = st.builds(lambda site, ds: sited(*site, ds_percent=ds), SITES, st.integers(30, 90))
ANALYSES = st.lists(LESIONS, max_size=3).map(lambda x: analysed(*x)) | st.just(FAILED)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(ANALYSES, min_size=1, max_size=4), st.randoms())
def test_any_order_gives_one_study_that_loses_nothing_and_reads_back_equal(analyses, random):
    study = study_of(*analyses)
    text = study_layout.to_json(study)
    shuffled = Study("1", tuple(random.sample(study.runs, len(analyses))))
    assert study_layout.to_json(shuffled) == text
    assert study_layout.from_json(text) == study
    views = [[view["run"] for view in x["views"]] for x in json.loads(text)["lesions"]]
    assert sum(map(len, views)) == sum(len(analysis.lesions) for analysis in analyses)
    assert all(len(set(runs)) == len(runs) for runs in views)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "runs": [{}]}'])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not a study"):
        study_layout.from_json(text)
