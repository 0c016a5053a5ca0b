from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from engine.findings import Analysis, Extent, Settings, wording
from engine.findings.record import Ruler
from engine.findings.review import Edit, apply, undoable
from engine.findings.run import Calibration
from harness.findings import sited

EXTENT = Extent(200, 200, 5)
AT = datetime(2026, 1, 2, tzinfo=UTC)
SIX_FRENCH = Calibration(0.25, 0.25, "catheter", 2.0)
RULER = Ruler(1, ((10, 10), (40, 50)))


def found(*lesions, model="m 1", **fields):
    return Analysis("analysed", None, 0, lesions, model=model, **{"extent": EXTENT} | fields)


OWN = found(sited("6", ds_percent=70), sited("7", ds_percent=50, x=120, y=120))
WORST, MILDER = OWN.lesions
MISSED = sited("11", ds_percent=80, x=60, y=160, id="2.25.1", frame_index=3)


def edits(*steps):
    """Each step is an action with its lesion, or with its other fields."""
    return [
        Edit(action, "Ada", AT, EXTENT, id=n, **(x if isinstance(x, dict) else {"lesion": x}))
        for n, (action, x) in enumerate(steps, 1)
    ]


def verdicts(analysis):
    return [(round(x.ds_percent), x.verdict) for x in analysis.lesions]


def test_each_edit_shows_in_the_result_and_the_softwares_figure_stays_beside_it():
    narrower = sited("7", ds_percent=60, x=120, y=120, id=MILDER.id)
    steps = ("reject", WORST), ("add", MISSED), ("contour", narrower), ("accept", narrower)
    reviewed = apply(OWN, edits(*steps, ("calibrate", {"calibration": SIX_FRENCH})))
    assert verdicts(reviewed) == [(80, "added"), (60, "changed")]
    assert [x.id for x in reviewed.rejected] == [WORST.id]
    assert (reviewed.key_index, reviewed.reviewers, reviewed.to_mm(8)) == (3, ("Ada",), 2)
    changed = wording.provenance(reviewed, reviewed.lesions[1])
    assert changed == "Changed by a person; the software read DS 50%"
    assert wording.calibration_text(reviewed.calibration).endswith("from a 6 French catheter")


def test_a_run_whose_lesions_are_all_rejected_does_not_read_as_one_with_none_detected():
    reviewed = apply(OWN, edits(("reject", WORST), ("reject", MILDER)))
    assert reviewed.summary == "No lesion after review"


def test_a_healthy_vessel_becomes_a_lesion_only_when_someone_accepts_it():
    healthy = sited(ds_percent=9, id="2.25.2")
    assert apply(found(), edits(("add", healthy))).summary == "No lesion detected"
    assert verdicts(apply(found(), edits(("add", healthy), ("accept", healthy)))) == [(9, "added")]
    widened = replace(healthy, id=WORST.id)
    steps = ("accept", WORST), ("contour", widened), ("site", widened), ("reject", MILDER)
    assert apply(OWN, edits(*steps)).summary == "No lesion after review"
    boxed = found(healthy, settings=Settings("profile", 30, 0.5, 0.5, 0, 0, healthy.box))
    assert boxed.summary == "No stenosis in the box: DS 9%"


def test_a_review_outlives_a_reanalysis_and_hides_no_new_finding():
    moved = sited("6", ds_percent=74, x=53), sited("7", ds_percent=44, x=118, y=121)
    again = found(*moved, sited("8", ds_percent=90, x=170, y=30), model="m 2")
    reviewed = apply(again, edits(("reject", WORST), ("accept", MILDER), ("add", MISSED)))
    assert verdicts(reviewed) == [(90, None), (80, "added"), (50, "accepted")]
    assert round(reviewed.lesions[2].review.software_ds_percent) == 44


def test_a_rejection_hides_only_its_own_lesion_and_not_a_neighbour():
    close = found(sited("6", ds_percent=70), sited("6", ds_percent=50, x=60))
    assert verdicts(apply(close, edits(("reject", close.lesions[0])))) == [(50, None)]


def test_a_lesion_added_to_a_skipped_run_makes_it_analysed():
    skipped = Analysis("skipped", "other", extent=EXTENT)
    assert apply(skipped, edits(("add", MISSED))).summary == "1 lesion, DS 80%"
    assert apply(skipped, edits(("add", MISSED), ("reject", MISSED))).status == "skipped"


def test_an_added_lesion_gets_no_millimetres_from_a_scale_that_its_artery_shows_to_be_wrong():
    for pixel_mm, reference_mm in ((0.2, 2.4), (0.9, None)):
        clear = found(calibration=Calibration(pixel_mm, pixel_mm, "header"))
        reviewed = apply(clear, edits(("add", MISSED)))
        assert reviewed.to_mm(MISSED.measurement.reference_px) == reference_mm


def test_edits_do_not_hold_for_pixels_of_another_shape():
    stretched = replace(OWN, extent=replace(EXTENT, pixel_aspect=1.2))
    assert apply(stretched, edits(("add", MISSED))) == stretched


STEPS = st.one_of(
    st.tuples(st.sampled_from(["accept", "reject", "site"]), st.sampled_from([WORST, MILDER])),
    st.sampled_from(
        [("add", MISSED), ("ruler", {"ruler": RULER}), ("calibrate", {"calibration": SIX_FRENCH})]
    ),
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(STEPS, min_size=1, max_size=5))
def test_any_review_reads_back_equal_and_is_undone_step_by_step(steps):
    made = edits(*steps)
    assert [Edit.from_json(x.to_json(), x.id) for x in made] == made
    reviewed = apply(OWN, made)
    assert Analysis.from_json(reviewed.to_json()) == reviewed
    for count in reversed(range(len(steps))):
        last = undoable(OWN, made)[-1]
        made.append(Edit("undo", "Bo", AT, EXTENT, undoes=last.id, id=len(made) + 1))
        assert apply(OWN, made) == apply(OWN, made[:count])
    assert apply(OWN, made) == OWN
