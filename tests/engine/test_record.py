import json
from dataclasses import replace

import pytest
from hypothesis import given, settings

from engine.arteries import site_name
from engine.findings import Analysis, Lesion, Settings
from engine.findings.reasons import REFUSALS
from harness.findings import lesion_at, unmeasured_at
from harness.strategies import analyses

MILD, TIGHT = lesion_at(50, 40, 35), lesion_at(50, 70, 90)
OCCLUDED, HIDDEN = unmeasured_at(80, 70, "gap"), unmeasured_at(20, 20)
NEW_KEYS = {"reason_code", "detail", "settings", "extent", "left_out"}
NEW_LESION_KEYS = {"id", "frame", "kind", "site", "segments", "reason_code", "observations"}


def analysed(*lesions, **fields):
    return Analysis("analysed", None, 0, lesions, **fields)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(analyses())
def test_every_analysis_reads_back_equal(analysis):
    back = Analysis.from_json(analysis.to_json())
    assert back == analysis
    assert hash(back) == hash(analysis)
    assert len({lesion.id for lesion in back.lesions}) == len(back.lesions)


def test_a_possible_occlusion_leads():
    analysis = analysed(HIDDEN, MILD, TIGHT, OCCLUDED)
    assert [(x.kind, x.ds_percent) for x in analysis.lesions] == [
        ("possible occlusion", None),
        ("stenosis", 90),
        ("stenosis", 35),
        ("unmeasured", None),
    ]


@pytest.mark.parametrize(
    ("lesions", "summary"),
    [
        ((), "No lesion detected"),
        ((MILD, TIGHT, HIDDEN), "3 lesions, worst DS 90%, 1 not measured"),
        ((HIDDEN,), "1 lesion, not measured"),
        ((OCCLUDED,), "Possible occlusion"),
        ((MILD, OCCLUDED), "Possible occlusion; 1 other lesion, DS 35%"),
        ((unmeasured_at(9, 9, "no vessel"),), "No vessel to measure"),
    ],
)
def test_the_summary_says_the_worst_first(lesions, summary):
    assert analysed(*lesions).summary == summary


def test_a_stenosis_that_a_setting_leaves_out_is_not_called_no_lesion():
    def summary(ds_percent):
        strict = Settings("profile", 90, 0.4, 0.4, 80)
        return analysed(left_out=(lesion_at(50, 40, ds_percent),), settings=strict).summary

    assert summary(63) == "1 lesion, DS 63%; 1 under 90% left out"
    assert summary(20) == "No lesion detected"


def test_a_file_of_the_first_release_reads_with_its_frame_kind_and_site():
    analysis = Analysis(
        "analysed", None, 3, tuple(replace(x, frame_index=3) for x in (MILD, OCCLUDED))
    )
    stored = {k: x for k, x in json.loads(analysis.to_json()).items() if k not in NEW_KEYS}
    stored["lesions"] = [
        {k: x for k, x in lesion.items() if k not in NEW_LESION_KEYS}
        for lesion in stored["lesions"][::-1]
    ]
    occluded, mild = Analysis.from_json(json.dumps(stored)).lesions
    assert (occluded.kind, occluded.frame, REFUSALS[occluded.reason]) == (
        "possible occlusion",
        4,
        stored["lesions"][1]["reason"],
    )
    assert (mild.measurement, mild.site) == (MILD.measurement, "mid LAD")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("results/result.json", "not an analysis"),
        ("[]", "not an analysis"),
        ("[" * 100_000, "not an analysis"),
        ('{"format": 1}', "it has no"),
        ('{"format": 2}', "later release"),
    ],
    ids=range(5),
)
def test_other_text_is_refused_with_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        Analysis.from_json(text)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Lesion((0, 0, 9, 9), 0.5, ()),
        lambda: replace(MILD, reason="gap"),
        lambda: replace(MILD, segments=("99",)),
        lambda: replace(MILD.measurement, mld_px=float("nan")),
        lambda: Analysis("skipped"),
        lambda: Analysis("failed", "fault", lesions=(MILD,)),
        lambda: analysed(replace(MILD, id="1"), replace(TIGHT, id="1")),
    ],
)
def test_a_record_that_contradicts_itself_cannot_be_made(make):
    with pytest.raises(ValueError):
        make()


def test_sites_are_in_words():
    assert [site_name(x) for x in (["6"], ["6", "7"], ["5", "6"], ["9", "10"], [])] == [
        *("proximal LAD", "proximal or mid LAD", "left main or proximal LAD"),
        *("first or second diagonal", None),
    ]
