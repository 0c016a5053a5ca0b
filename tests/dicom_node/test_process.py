import json
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicom_node.process import process
from dicom_node.results.files import write_results
from engine.findings import Analysis
from engine.findings.reasons import CAUSES
from engine.pipeline import Engine
from engine.simulator import simulate_run
from harness.findings import FixedEngine, lesion_at
from harness.programs import run
from harness.xa import ENHANCED_XA, as_bytes, edited, groups, restated, xa_file

FINDS_ONE = FixedEngine((lesion_at(50, 40),))


@pytest.fixture(scope="module")
def engine():
    return Engine()


class Skips:
    def analyse(self, run, frame_index=None, box=None):
        return Analysis("skipped", "no contrast")


def files_of(outcome, folder):
    written = write_results(outcome, folder)
    return json.loads(written.result_json.read_text()), {path.name for path in folder.iterdir()}


def test_a_skipped_run_has_a_picture_but_no_dicom_object_not_even_an_old_one(tmp_path):
    source = xa_file(tmp_path / "run")
    assert "sr.dcm" in files_of(process(source, FINDS_ONE), tmp_path / "out")[1]
    result, names = files_of(process(source, Skips()), tmp_path / "out")
    assert names == {"result.json", "picture.png"}
    assert (result["status"], result["reason"], result["lesions"]) == (
        "skipped",
        CAUSES["no contrast"],
        [],
    )


def test_a_fault_in_the_engine_is_not_taken_for_bad_input(tmp_path):
    class Faulty:
        def analyse(self, run, frame_index=None, box=None):
            return np.zeros(2) + np.zeros(3)

    with pytest.raises(ValueError, match="broadcast"):
        process(xa_file(tmp_path / "run"), Faulty())


def test_an_unreadable_file_fails(tmp_path):
    (tmp_path / "run").write_text("Patient list")
    result, names = files_of(process(tmp_path / "run", FINDS_ONE), tmp_path / "out")
    assert names == {"result.json"}
    assert (result["status"], result["key_frame"], result["lesions"]) == ("failed", None, [])
    assert result["reason"] == "not a DICOM, PNG, JPEG, TIFF, BMP, AVI or MP4 file"


@pytest.mark.parametrize(
    ("sop_class", "modality", "status"),
    [
        (pydicom.uid.CTImageStorage, "CT", "skipped"),
        (pydicom.uid.SecondaryCaptureImageStorage, "OT", "skipped"),
        (pydicom.uid.SecondaryCaptureImageStorage, "XA", "analysed"),
        ("1.2.3.4", "XA", "skipped"),
    ],
)
def test_only_angiograms_are_analysed(tmp_path, sop_class, modality, status):
    source = xa_file(tmp_path / "run", SOPClassUID=sop_class, Modality=modality)
    assert process(source, FINDS_ONE).analysis.status == status


def test_our_own_results_are_skipped(tmp_path):
    objects = write_results(process(xa_file(tmp_path / "run"), FINDS_ONE), tmp_path).objects
    assert [process(o.path, FINDS_ONE).analysis.status for o in objects] == ["skipped"] * 5


def test_an_enhanced_run_is_calibrated_at_its_key_frame(tmp_path):
    per_frame = [
        groups(ProjectionPixelCalibrationSequence={"ObjectPixelSpacingInCenterOfBeam": [mm, mm]})
        for mm in (0.125, 0.125, 0.125, 0.25, 0.5)
    ]
    source = xa_file(
        tmp_path / "run", SOPClassUID=ENHANCED_XA, PerFrameFunctionalGroupsSequence=per_frame
    )
    assert process(source, FINDS_ONE).analysis.calibration.column_mm == 0.25


@pytest.mark.parametrize("choice", [{"frame_index": 5}, {"box": (500, 500, 600, 600)}])
def test_a_frame_or_box_outside_the_run_fails(tmp_path, engine, choice):
    assert process(xa_file(tmp_path / "run"), engine, **choice).analysis.status == "failed"


def test_every_lossless_form_gives_the_same_findings(tmp_path, engine):
    frames = as_bytes(simulate_run(1, frames=12).run.frames)
    words = frames.astype(np.uint16)
    timing = {"FrameTime": 66.7}
    forms = [
        restated(tmp_path / "shifted", words << 4, bits=12, **timing),
        restated(tmp_path / "inverted", 1023 - (words << 2), "MONOCHROME1", 10, **timing),
        restated(tmp_path / "colour", np.stack([frames] * 3, -1), "RGB", **timing),
        edited(xa_file(tmp_path / "enhanced", frames), SOPClassUID=ENHANCED_XA),
    ]
    plain = xa_file(tmp_path / "plain", frames)
    for tool in ("dcmcjpeg", "dcmcrle"):
        run(tool, plain, tmp_path / tool)
        forms.append(tmp_path / tool)
    expected = process(plain, engine).analysis
    ds = [lesion.measurement.ds_percent for lesion in expected.lesions]
    assert ds
    for form in forms:
        found = process(form, engine).analysis
        assert found.key_index == expected.key_index, form.name
        assert [x.measurement.ds_percent for x in found.lesions] == pytest.approx(ds, abs=2)


def test_what_the_receiver_and_the_command_line_import_is_light():
    light = "dicom_node.reading.support, dicom_node.results.kinds, dicom_node.cli.analyze"
    check = f"import sys, {light}; assert not {{'numpy', 'pydicom'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.floats(0.05, 0.6), st.floats(4, 40))
def test_a_scale_that_no_coronary_artery_fits_gives_pixels(tmp_path_factory, pixel_mm, width_px):
    source = xa_file(tmp_path_factory.getbasetemp() / "scaled", spacing_mm=(pixel_mm, pixel_mm))
    analysis = process(source, FixedEngine((lesion_at(50, 40, reference_px=width_px),))).analysis
    if 1 < pixel_mm * width_px < 6.5:
        assert analysis.calibration.column_mm == pytest.approx(pixel_mm, abs=1e-5)
    elif not 0.7 < pixel_mm * width_px < 7.5:
        assert analysis.calibration is None
        assert "in pixels" in analysis.detail


@pytest.mark.parametrize("value", ["", ...])
@pytest.mark.parametrize("keyword", ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"])
def test_a_file_without_a_uid_gives_figures_and_says_why_no_objects(tmp_path, keyword, value):
    source = edited(xa_file(tmp_path / "run"), **{keyword: value})
    result, names = files_of(process(source, FINDS_ONE), tmp_path / "out")
    assert names == {"result.json", "picture.png"}
    assert result["lesions"][0]["ds_percent"] == 65
    assert f"no {keyword}" in result["detail"]
