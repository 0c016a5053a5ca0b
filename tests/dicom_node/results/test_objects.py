"""Reading the results back gives the engine's frame, masks and numbers."""

import json
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import find_objects, label
from skimage.measure import points_in_poly

from dicom_node.process import process
from dicom_node.reading.support import is_own_result
from dicom_node.results import codes, style
from dicom_node.results.files import write_results
from dicom_node.results.kinds import KINDS, Reference, with_companions
from dicom_node.results.picture import PANEL
from engine.findings import Settings, wording
from engine.findings.shapes import fill
from harness.findings import FixedEngine, lesion_at, unmeasured_at
from harness.xa import content_items, measurement_groups, named, region_of, textured, xa_file

LESIONS = (lesion_at(50.25, 40.5), unmeasured_at(80, 70))
KEY_FRAME = 4


def results(folder, lesions=LESIONS, frames=None, options=None, **attributes):
    """The objects by kind, with the source as "run" and result.json as "json"."""
    folder.mkdir(exist_ok=True)
    source = xa_file(folder / "run", frames, **attributes)
    written = write_results(process(source, FixedEngine(lesions)), folder, **options or {})
    made = {result.kind: pydicom.dcmread(result.path) for result in written.objects}
    return made | {
        "run": pydicom.dcmread(source),
        "json": json.loads(written.result_json.read_text()),
    }


def figures_of(group):
    return {
        line.ConceptNameCodeSequence[0].CodeMeaning: (
            line.MeasuredValueSequence[0].NumericValue,
            line.MeasuredValueSequence[0].MeasurementUnitsCodeSequence[0].CodeValue,
        )
        for line in content_items(group)
        if line.ValueType == "NUM"
    }


def comments_of(parent):
    return [line.TextValue for line in named(parent, "121106")]


@pytest.mark.parametrize(("spacing", "unit"), [((0.2, 0.25), "mm"), (None, "px")])
def test_the_report_and_result_json_give_the_engines_numbers(tmp_path, spacing, unit):
    made = results(tmp_path, spacing_mm=spacing)
    lesion = made["json"]["lesions"][0]
    scale, code = (0.25, "mm") if spacing else (1, "{pixels}")
    lengths = [lesion[f"{name}_{unit}"] for name in ("mld", "reference", "length")]
    assert lengths == pytest.approx([4.2 * scale, 12 * scale, 28 * scale])
    assert figures_of(measurement_groups(made["sr"])["Lesion 1"]) == {
        "Lumen Diameter Stenosis": (65, "%"),
        "Minimum lumen diameter": (lengths[0], code),
        "Reference lumen diameter": (lengths[1], code),
        "Stenotic Lesion Length": (lengths[2], code),
        "Lumen Area Stenosis": (87.75, "%"),
        "Range of diameter stenosis over frames": (4, "%"),
        "Certainty of Finding": (87.5, "%"),
    }
    assert (lesion["ds_percent"], lesion["ds_spread"], lesion["artery"]) == (65, 4, "LAD")
    assert made["json"]["mm_per_pixel"] == (spacing and list(spacing))
    methods = [line.ConceptCodeSequence[0].CodeValue for line in named(made["sr"], "122422")]
    assert methods == (["ESTIMATE"] if spacing else [])
    if spacing:
        assert figures_of(made["sr"])["Horizontal Pixel Spacing"][0] == 0.25
    else:
        assert lesion["mld_mm"] is None
        assert "PixelSpacing" not in {e.keyword for e in made["key_image"].iterall()}
        assert "No scale" in made["seg"].ContentDescription


def test_the_reports_shapes_lie_on_the_key_frame_of_the_run(tmp_path):
    made = results(tmp_path)
    lesion, groups = made["json"]["lesions"][0], measurement_groups(made["sr"])
    x0, y0, x1, y1 = lesion["box"]
    assert (made["json"]["key_frame"], tuple(lesion["box"])) == (KEY_FRAME, LESIONS[0].box)
    for name, expected in {
        "Lesion 1": [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)],
        "Lesion 1 MLD": LESIONS[0].measurement.mld_line,
        "Lesion 1 lumen": [*lesion["lumen"], lesion["lumen"][0]],
    }.items():
        points, *image = region_of(groups[name])
        assert np.allclose(points, expected, atol=1e-4)
        assert image == [made["run"].SOPInstanceUID, KEY_FRAME]


def test_highdicom_finds_the_lesions_by_their_image(tmp_path):
    run = results(tmp_path)["run"]
    groups = hd.sr.srread(tmp_path / "sr.dcm").content.get_planar_roi_measurement_groups(
        finding_type=codes.STENOSIS, referenced_sop_instance_uid=run.SOPInstanceUID
    )
    assert [tuple(group.roi.value[0]) for group in groups] == [LESIONS[0].box[:2]]


def test_only_a_measured_narrowing_is_coded_as_a_stenosis(tmp_path):
    lesions = (*LESIONS[:1], unmeasured_at(80, 70, "no vessel"), unmeasured_at(20, 70, "gap"))
    made = results(tmp_path, lesions)
    groups = measurement_groups(made["sr"])
    coded = [named(groups[f"Lesion {n}"], "121071")[0].ConceptCodeSequence[0] for n in (1, 2, 3)]
    assert [code.CodeValue for code in coded] == ["OCCLUSION", "415582006", "UNMEASURED"]
    masks = [x.SegmentedPropertyTypeCodeSequence[0].CodeValue for x in made["seg"].SegmentSequence]
    assert masks == ["OCCLUSION", "415582006", codes.LUMEN.value, "UNMEASURED"]


def test_a_persons_box_is_given_no_certainty(tmp_path):
    outcome = process(xa_file(tmp_path / "run"), FixedEngine(LESIONS[:1]))
    boxed = replace(
        outcome.analysis, settings=Settings("profile", 30, 0.4, 0.4, 80, 3, (1, 1, 9, 9))
    )
    write_results(replace(outcome, analysis=boxed), tmp_path)
    group = measurement_groups(pydicom.dcmread(tmp_path / "sr.dcm"))["Lesion 1"]
    assert wording.PERSONS_BOX in comments_of(group)
    assert not named(group, codes.CERTAINTY.value)
    write_results(outcome, tmp_path / "own")
    by_hand, own = (pydicom.dcmread(x / "sr.dcm") for x in (tmp_path, tmp_path / "own"))
    assert by_hand.SeriesNumber != own.SeriesNumber and "by hand" in by_hand.SeriesDescription


def test_each_lesion_lies_on_its_own_frame_in_every_object(tmp_path):
    made = results(
        tmp_path, (LESIONS[0], replace(LESIONS[1], frame_index=2)), spacing_mm=(0.2, 0.2)
    )
    run, lesions = made["run"], made["json"]["lesions"]
    frames = [KEY_FRAME, KEY_FRAME - 2]
    assert [lesion["frame"] for lesion in lesions] == frames
    groups, seg = measurement_groups(made["sr"]), hd.seg.segread(tmp_path / "seg.dcm")
    assert [region_of(groups[f"Lesion {n}"])[2] for n in (1, 2)] == frames
    assert [named(groups[f"Lesion {n}"], "112040")[0].UID for n in (1, 2)] == [
        x["id"] for x in lesions
    ]
    on_run = seg.get_pixels_by_source_frame(run.SOPInstanceUID, frames)
    assert on_run.any(axis=(1, 2)).tolist() == [[False, True, True], [True, False, False]]
    images = [pydicom.dcmread(tmp_path / name) for name in ("key_image.dcm", "key_image-2.dcm")]
    assert np.array_equal(
        seg.get_pixels_by_source_instance([x.SOPInstanceUID for x in images]), on_run
    )
    assert np.array_equal([x.pixel_array for x in images], run.pixel_array[np.subtract(frames, 1)])
    annotations = made["presentation"].GraphicAnnotationSequence
    assert [x.ReferencedImageSequence[0].ReferencedFrameNumber for x in annotations] == frames


def test_a_lesion_without_a_measurement_has_the_reason_and_no_number(tmp_path):
    made = results(tmp_path, spacing_mm=(0.2, 0.2))
    measured, lesion = made["json"]["lesions"]
    assert lesion.keys() == measured.keys()
    assert {key for key, value in lesion.items() if value} == {
        *("id", "frame", "kind", "box", "score", "region", "reason", "reason_code")
    }
    group = measurement_groups(made["sr"])["Lesion 2"]
    assert figures_of(group) == {}
    reason = f"Not measured: {lesion['reason']}"
    assert comments_of(group) == [reason, "Certainty of finding: 0.50 of 1"]


@pytest.mark.parametrize("size", [(96, 120), (95, 121)])
def test_the_masks_lie_on_the_run_and_on_its_key_image(tmp_path, size):
    made = results(tmp_path, frames=textured(5, *size), spacing_mm=(0.2, 0.2))
    seg, run = hd.seg.segread(tmp_path / "seg.dcm"), made["run"]
    outlines = LESIONS[0].region, LESIONS[0].measurement.lumen, LESIONS[1].region
    expected = np.stack([fill(outline, *size) for outline in outlines], axis=-1)[None]
    assert np.array_equal(seg.get_pixels_by_source_frame(run.SOPInstanceUID, [KEY_FRAME]), expected)
    key_image = made["key_image"]
    assert np.array_equal(seg.get_pixels_by_source_instance([key_image.SOPInstanceUID]), expected)
    assert np.array_equal(key_image.pixel_array, run.pixel_array[KEY_FRAME - 1])
    assert key_image.SourceImageSequence[0].ReferencedFrameNumber == KEY_FRAME
    groups = measurement_groups(made["sr"])
    for segment in seg.SegmentSequence:
        assert segment.TrackingUID == named(groups[segment.SegmentLabel], "112040")[0].UID


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**16), st.integers(3, 9))
def test_a_mask_holds_the_pixels_whose_centres_are_inside(seed, corners):
    outline = np.random.default_rng(seed).uniform(-5, 30, (corners, 2))
    centres = np.mgrid[:20, :24][::-1].reshape(2, -1).T + 0.5
    assert np.array_equal(fill(outline, 20, 24).ravel(), points_in_poly(centres, outline))


def test_the_presentation_state_draws_on_the_key_frame_only(tmp_path):
    (annotation,) = results(tmp_path)["presentation"].GraphicAnnotationSequence
    assert annotation.ReferencedImageSequence[0].ReferencedFrameNumber == KEY_FRAME
    assert annotation.GraphicObjectSequence[0].GraphicData[:2] == list(LESIONS[0].box[:2])
    texts = [text.UnformattedTextValue for text in annotation.TextObjectSequence]
    assert texts == [wording.RESEARCH_USE, "1: DS 65%, MLD 4.2 px", "2: not measured"]


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_the_picture_is_the_png_and_has_a_card_for_each_lesion(tmp_path, count):
    page = results(tmp_path, LESIONS[:1] * count)["picture"].pixel_array
    assert np.array_equal(page, Image.open(tmp_path / "picture.png"))
    patches, _ = label((page == style.CARD).all(axis=-1))
    assert (
        sum(columns.stop - columns.start == PANEL for _, columns in find_objects(patches)) == count
    )


def test_no_mark_covers_the_narrowest_place(tmp_path):
    frames = textured(2, 512, 512)
    page = results(tmp_path, (lesion_at(256, 256),), frames)["picture"].pixel_array.astype(int)
    coloured = np.ptp(page[60:732, 16:688], axis=-1) > 30
    assert coloured[325:347, 336].any()
    assert not coloured[335:337, 330:342].any()


def test_no_lesion_is_not_called_normal(tmp_path):
    made = results(tmp_path, ())
    assert set(made) == {"sr", "picture", "run", "json"}
    assert comments_of(made["sr"])[:2] == [wording.RESEARCH_USE, wording.NO_LESIONS]
    assert named(made["sr"], "111017")[0].ConceptCodeSequence[0].CodeValue == "111241"
    assert made["sr"].VerificationFlag == "UNVERIFIED"
    assert made["json"]["lesions"] == []


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Jürgen".encode("latin-1")),
        ("ISO_IR 144", "Иванов^Пётр".encode("iso8859-5")),
        ("GB18030", "Wang^Xiao=王^小".encode("gb18030")),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎".encode("iso2022_jp")),
        ("", "Müller^Jürgen".encode()),
        ("ISO_IR 192", "Müller^Jürgen".encode("latin-1")),
    ],
)
@pytest.mark.filterwarnings("ignore:Failed to decode")
def test_patient_and_study_come_back_byte_for_byte(tmp_path, character_set, name):
    made = results(
        tmp_path,
        SpecificCharacterSet=character_set,
        PatientName=name,
        StudyDescription=name,
        IssuerOfPatientID="WARD",
        PatientBirthDate="19700101",
    )
    keywords = ["PatientName", "PatientID", "IssuerOfPatientID", "StudyTime"]
    # Only an identifier is kept where it is not in the character set that the header names.
    keywords += ["StudyDescription"] * (character_set not in ("", "ISO_IR 192"))
    assert made["run"].get_item("PatientName").value.rstrip() == name
    for kind in ("key_image", "seg", "sr", "picture", "presentation"):
        assert made[kind].get("SpecificCharacterSet") == (character_set or None)
        for keyword in (*keywords, "PatientBirthDate", "StudyInstanceUID"):
            assert made[kind].get_item(keyword).value == made["run"].get_item(keyword).value


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (("1992.10.13", "08:30:00.5"), ("19921013", "083000.5")),
        (("1992-10-13", "0830"), ("19921013", "0830")),
        (("01.02.1201", "8:3:15"), ("", "")),
        (("00000000", "250000"), ("", "")),
    ],
)
def test_old_dates_and_times_keep_their_meaning_or_are_left_empty(tmp_path, stated, expected):
    report = results(tmp_path, StudyDate=stated[0], StudyTime=stated[1])["sr"]
    assert (report.StudyDate, report.StudyTime) == expected


def test_the_patients_history_and_a_lossy_past_carry_over(tmp_path):
    attributes = {"Allergies": "Iodine", "PregnancyStatus": 4, "LossyImageCompression": "01"}
    made = results(tmp_path, **attributes)
    for kind in ("key_image", "seg", "picture"):
        assert {keyword: made[kind].get(keyword) for keyword in attributes} == attributes


def test_series_are_apart_named_for_their_run_and_sorted_by_kind(tmp_path):
    made = [
        results(tmp_path / str(run), InstanceNumber=run, PositionerPrimaryAngle=-30)[kind]
        for run, kind in ((2, "picture"), (10, "picture"), (2, "sr"), (2, "seg"))
    ]
    assert [series.SeriesNumber for series in made] == [100102, 100110, 200102, 400102]
    assert made[0].SeriesDescription == "QCA picture S1 I2 RAO 30"
    objects = results(tmp_path, options={"kinds": KINDS})
    assert len({objects[kind].SeriesInstanceUID for kind in (*KINDS, "run")}) == len(KINDS) + 1
    assert all(is_own_result(objects[kind]) for kind in KINDS)
    assert not is_own_result(objects["run"])


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_can_be_asked_for_alone(tmp_path, kind):
    made = results(tmp_path, options={"kinds": {kind}})
    assert tuple(made)[:-2] == with_companions({kind})


def test_a_new_report_names_the_reports_it_replaces(tmp_path):
    first = results(tmp_path)
    earlier = [
        Reference(
            first[kind].SOPClassUID, first[kind].SOPInstanceUID, first[kind].SeriesInstanceUID
        )
        for kind in ("seg", "sr")
    ]
    (study,) = results(tmp_path, options={"predecessors": earlier})[
        "sr"
    ].PredecessorDocumentsSequence
    (series,) = study.ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first["sr"].SOPInstanceUID
