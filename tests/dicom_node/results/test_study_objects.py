"""A study's objects: few series, every lesion, and a report that reads rightly."""

from dataclasses import replace
from unicodedata import normalize

import highdicom as hd
import numpy as np
import pymupdf
import pytest

from dicom_node.process import process
from dicom_node.results.kinds import Reference
from dicom_node.results.report.markup import visible
from dicom_node.results.report.pdf import report_pdf
from engine.arteries import SEGMENTS
from engine.findings import Analysis, wording
from harness.findings import FixedEngine, sited, unmeasured_at
from harness.studies import by_kind, study_files, study_outcome
from harness.xa import measurement_groups, named, region_of, textured, xa_file


def run(folder, number, *lesions, spacing_mm=(0.2, 0.2), **attributes):
    attributes = {"StudyInstanceUID": "2.25.1", "SeriesNumber": number, **attributes}
    path = xa_file(folder / "run", textured(seed=number), spacing_mm=spacing_mm, **attributes)
    return process(path, FixedEngine(lesions))


@pytest.fixture
def runs(tmp_path):
    return [
        run(tmp_path, 1, sited("6", "7", ds_percent=55), unmeasured_at(90, 70)),
        run(tmp_path, 2, sited("6", ds_percent=72, x=60), spacing_mm=(0.25, 0.25)),
        run(tmp_path, 3),
    ]


def text_of(pdf):
    with pymupdf.open("pdf", pdf) as document:
        return [" ".join(page.get_text().split()) for page in document]


def test_every_version_goes_into_the_same_six_series_and_names_the_last(runs, tmp_path):
    first = study_files(runs[:2], tmp_path / "1")
    earlier = [Reference(x.sop_class_uid, x.sop_instance_uid, x.series_instance_uid) for x in first]
    second = study_files(runs, tmp_path / "2", version=2, predecessors=earlier)
    assert len({x.series_instance_uid for x in first + second}) == 6
    old, new = by_kind(first), by_kind(second)
    for kind in ("sr", "pdf"):
        (series,) = new[kind][0].PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        (named_one,) = series.ReferencedSOPSequence
        assert named_one.ReferencedSOPInstanceUID == old[kind][0].SOPInstanceUID
    repeated = {x.sop_instance_uid: x.path.read_bytes() for x in first if x.kind == "key_image"}
    assert repeated == {
        x.sop_instance_uid: x.path.read_bytes() for x in second if x.sop_instance_uid in repeated
    }
    assert (
        new["sr"][0].SeriesDescription
        == "QCA report, 3 runs: 2 lesions, worst: proximal LAD DS 72%"
    )
    assert "Version 2, which replaces the earlier" in text_of(new["pdf"][0].EncapsulatedDocument)[0]


def test_another_patient_never_shares_a_series(tmp_path):
    made = [study_files([run(tmp_path, 1, sited("6"), PatientID=x)], tmp_path / x) for x in "AB"]
    assert len({x.series_instance_uid for objects in made for x in objects}) == 12


def test_the_report_has_every_view_of_every_lesion_on_its_run(runs, tmp_path):
    (report,) = by_kind(study_files(runs, tmp_path))["sr"]
    boxes = {k: x for k, x in measurement_groups(report).items() if k.count(" ") == 2}
    assert list(boxes) == ["Lesion 1 (S2)", "Lesion 1 (S1)", "Lesion 2 (S1)"]
    for group, (number, index) in zip(boxes.values(), [(1, 0), (0, 0), (0, 1)], strict=True):
        lesion, (points, *image) = runs[number].analysis.lesions[index], region_of(group)
        assert image == [runs[number].header.SOPInstanceUID, lesion.frame]
        assert (tuple(points[0]), named(group, "112040")[0].UID) == (lesion.box[:2], lesion.id)
    sites = [named(x, "363698007")[0].ConceptCodeSequence[0].CodeMeaning for x in boxes.values()]
    assert sites == ["Proximal LAD", "Proximal LAD", "Coronary artery"]


def test_the_masks_of_runs_at_different_scales_have_their_true_areas(runs, tmp_path):
    made = by_kind(study_files(runs, tmp_path))
    seg = hd.seg.segread(tmp_path / "seg.dcm")
    spacing = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
    assert all(x.PixelSpacing == spacing and x.Rows == seg.Rows for x in made["key_image"])
    areas = dict(
        zip(
            (x.SegmentLabel for x in seg.SegmentSequence),
            seg.pixel_array.sum(axis=(1, 2)) * np.prod(spacing),
            strict=True,
        )
    )
    assert areas["Lesion 1 (S2)"] == pytest.approx(28 * 12 * 0.25**2)
    assert areas["Lesion 1 (S1)"] == pytest.approx(28 * 12 * 0.2**2, rel=0.06)


def test_one_run_without_a_scale_leaves_the_masks_without_one(runs, tmp_path):
    made = by_kind(study_files([*runs, run(tmp_path, 4, sited("2"), spacing_mm=None)], tmp_path))
    assert "No scale" in made["seg"][0].ContentDescription
    assert made["seg"][0].SeriesDescription.startswith("QCA mask, no scale, 4 runs")
    scales = [x.get("PixelSpacing") for x in made["key_image"]]
    assert scales == [[0.2, 0.2], [0.25, 0.25], None]


def test_a_clean_study_is_not_called_normal_and_one_not_analysed_gets_no_object(runs, tmp_path):
    made = by_kind(study_files(runs[2:], tmp_path))
    assert list(made) == ["sr", "picture", "pdf"]
    assert (
        "does not show that the arteries are normal" in text_of(made["pdf"][0][0x00420011].value)[0]
    )
    skipped = replace(runs[0], analysis=Analysis("skipped", "ventricle"))
    assert study_files([skipped], tmp_path) == ()


def test_a_study_that_was_read_in_part_does_not_pass_for_a_clean_one(runs, tmp_path):
    left = replace(runs[2].analysis, arteries=("left main", "LAD", "circumflex"))
    analyses = Analysis("failed", "unreadable"), left
    outcomes = [replace(x, analysis=y) for x, y in zip(runs[1:], analyses, strict=True)]
    (report,) = by_kind(study_files(outcomes, tmp_path))["sr"]
    assert report.SeriesDescription == "QCA report, 1 of 2 runs: No lesion detected; RCA not seen"
    assert list(measurement_groups(report)) == [
        "No lesion detected; RCA not seen; 1 of 2 runs failed"
    ]
    assert named(report, "111017")[0].ConceptCodeSequence[0].CodeValue == "111243"


def test_three_lesions_take_two_pages_and_the_first_states_the_scale(tmp_path):
    source = run(tmp_path, 1, *map(sited, ("2", "7", "11")), spacing_mm=None)
    first, _ = text_of(report_pdf(study_outcome([source])))
    assert "Not calibrated" in first


def test_the_first_page_has_the_patient_the_figures_and_what_failed(runs):
    runs[2] = replace(runs[2], analysis=Analysis("failed", "unreadable", detail="cut short"))
    pages = text_of(report_pdf(study_outcome(runs)))
    for words in ("Simulated, Run", "Proximal LAD 72% 0.84 mm 3.00 mm 7.0 mm", "Failed: cut short"):
        assert words in pages[0]
    assert all(wording.RESEARCH_USE in page and "SIMULATED" in page for page in pages)


@pytest.mark.parametrize(
    "name", ["Müller", "Иванов", "山田", "김희중", "Διονύσιος", "<b>A&amp;B</b>"]
)
def test_a_name_prints_in_any_script_and_stays_text(tmp_path, name):
    pdf = report_pdf(study_outcome([run(tmp_path, 1, PatientName=name)]))
    assert name in text_of(pdf)[0]


def test_a_name_from_right_to_left_keeps_its_order_and_that_of_the_patients_id(tmp_path):
    name = "م\u200cد^ب\u200cر"
    pdf = report_pdf(study_outcome([run(tmp_path, 1, PatientName=name, PatientID="12-345")]))
    with pymupdf.open("pdf", pdf) as document:
        spans = document[0].get_texttrace()
    foot = sorted((x, chr(c)) for span in spans for c, _, (x, y), _ in span["chars"] if y > 805)
    from_left = "".join(letter for _, letter in foot)
    assert from_left.startswith("12-345")
    assert normalize("NFKC", "".join(filter(str.isalpha, from_left[::-1]))) == "مدبر"


@pytest.mark.parametrize(
    ("name", "printed"),
    [("𠮷田", "□田"), ("A\u202eB", "A□B"), (f"{'A' * 60}={'山' * 40}=ゆーこ", "ゆーこ")],
)
def test_no_part_of_a_name_is_lost_unseen(tmp_path, name, printed):
    pdf = report_pdf(study_outcome([run(tmp_path, 1, PatientName=name)]))
    assert printed in text_of(pdf)[0].replace(" ", "")


def test_the_joiner_of_a_sinhala_name_is_kept():
    assert visible("ශ්\u200dරී") == "ශ්\u200dරී"


def test_a_long_study_loses_no_lesion_or_run_over_the_pages(tmp_path):
    source = run(tmp_path, 1, *(sited(segment) for segment in SEGMENTS))
    skipped = [run(tmp_path, n) for n in range(2, 62)]
    text = " ".join(text_of(report_pdf(study_outcome([source, *skipped]))))
    assert text.count("Diameter along the vessel") == len(SEGMENTS)
    assert text.count("No lesion detected") == len(skipped)
