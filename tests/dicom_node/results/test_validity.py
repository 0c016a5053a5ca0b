"""Independent validators find no error in the result objects."""

import gzip
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest

from dicom_node.process import process
from dicom_node.results.files import write_results
from dicom_node.results.instance import item
from dicom_node.results.kinds import DEFAULT_KINDS, KINDS, Reference
from engine.findings.review import Edit, Signature, apply
from engine.findings.run import Calibration
from engine.pipeline import Engine
from harness.findings import FixedEngine, lesion_at, unmeasured_at
from harness.programs import missing, run
from harness.studies import study_files
from harness.xa import ENHANCED_XA, content_items, edited, restated, textured, xa_file

PIXELMED = Path("/usr/share/java/pixelmed.jar")
DRIVER = Path(__file__).parents[2] / "support" / "ValidateReports.java"
NO_XPATH_LIMITS = [f"-Djdk.xml.xpath{n}Limit=0" for n in ("ExprOp", "ExprGrp", "TotalOp")]
LESIONS = (lesion_at(50, 40), unmeasured_at(80, 70))


def errors_in(path):
    lines = run("dciodvfy", path, check=False).splitlines()
    assert lines, "dciodvfy names the IOD of whatever it validates"
    return [f"{path}: {line}" for line in lines if "Error" in line or "Abort" in line]


@pytest.fixture(scope="module")
def real_results(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("real")
    sources = sorted([*data.glob("cine/*.dcm"), *data.glob("xa/*.dcm")])
    objects = []
    for source in sources:
        for name, lesions in (("with", LESIONS), ("without", ())):
            kinds = KINDS if source == sources[0] and lesions else DEFAULT_KINDS
            outcome = process(source, FixedEngine(lesions))
            objects += write_results(outcome, out / source.stem / name, kinds=kinds).objects
    assert len(objects) == 7 * len(sources) + 1 > 1
    return objects


@pytest.fixture(scope="module")
def real_studies(data, tmp_path_factory):
    """The real engine's objects for each patient, and for one without a scale."""
    out, engine, objects = tmp_path_factory.mktemp("studies"), Engine(), []
    for name in ("cine/p1", "cine/p2", "cine/p3", "cine/p4", "kemerovo/val/p003"):
        outcomes = [process(path, engine) for path in sorted(data.glob(f"{name}_run*.dcm"))]
        objects += study_files(outcomes, out / name)
    assert sum(result.kind == "seg" for result in objects) >= 3
    return objects


def signed_study(source, folder, name):
    """With a rejection, an added lesion and a calibration by the catheter."""
    outcome, at = process(source, FixedEngine(LESIONS)), datetime(2026, 1, 2, 3, tzinfo=UTC)
    steps = {
        "reject": {"lesion": outcome.analysis.lesions[1]},
        "add": {"lesion": replace(outcome.analysis.lesions[0], id="2.25.1")},
        "calibrate": {"calibration": Calibration(0.25, 0.25, "catheter", 2.0)},
    }
    edits = [Edit(action, name, at, None, **fields) for action, fields in steps.items()]
    outcome = replace(outcome, analysis=apply(outcome.analysis, edits))
    return study_files([outcome], folder, signature=Signature(name, at))


@pytest.mark.parametrize(
    ("patient", "character_set", "signer", "written"),
    [
        ("Doe^Jane", None, "Jana Müller", "Jana Müller^"),
        ("Jörg^Jo", "ISO_IR 100", "Zoë Dvořák", "Zoe Dvorak^"),
        ("山田^太郎", "ISO_IR 192", "a\\b=c^" + "語" * 40, "a b c " + "語" * 19 + "^"),
    ],
)
def test_a_signed_study_is_valid_and_garbles_neither_name(
    tmp_path, patient, character_set, signer, written
):
    source = xa_file(tmp_path / "run", SpecificCharacterSet=character_set, PatientName=patient)
    objects = signed_study(source, tmp_path / "study", signer)
    assert [error for result in objects for error in errors_in(result.path)] == []
    (report,) = (pydicom.dcmread(x.path) for x in objects if x.kind == "sr")
    assert report.VerifyingObserverSequence[0].VerifyingObserverName == written
    assert [x.PersonName for x in content_items(report) if x.ValueType == "PNAME"] == [written]
    assert (report.VerificationFlag, report.PatientName) == ("VERIFIED", patient)


def test_a_run_whose_lesions_are_all_rejected_gets_marks_without_them(tmp_path):
    outcome = process(xa_file(tmp_path / "run"), FixedEngine(LESIONS))
    at = datetime(2026, 1, 2, tzinfo=UTC)
    edits = [Edit("reject", "Zoë Müller", at, None, x) for x in outcome.analysis.lesions]
    outcome = replace(outcome, analysis=apply(outcome.analysis, edits))
    objects = study_files([outcome], tmp_path / "study", ("sr", "presentation"))
    assert [error for result in objects for error in errors_in(result.path)] == []
    report, state = (pydicom.dcmread(x.path) for x in objects)
    (marks,) = state.GraphicAnnotationSequence
    assert "GraphicObjectSequence" not in marks
    assert marks.TextObjectSequence[0].UnformattedTextValue.startswith("No lesion after review")
    said = " ".join(x.TextValue for x in content_items(report) if x.ValueType == "TEXT")
    assert "sent earlier no longer holds" in said and "Reviewed by Zoe Muller" in said


def test_dciodvfy_passes_the_results_of_every_real_file(real_results):
    assert [error for result in real_results for error in errors_in(result.path)] == []


def test_dciodvfy_passes_every_real_study(real_studies):
    assert [error for result in real_studies for error in errors_in(result.path)] == []


def assert_read_alike(path):
    """dcmqi gives a slice for each key image, and highdicom the same pixels."""
    seg, out = hd.seg.segread(path), path.with_name("dcmqi")
    images = [x.ReferencedSOPInstanceUID for x in seg.ReferencedSeriesSequence[0][0x0008114A]]
    masks = seg.get_pixels_by_source_instance(images)
    out.mkdir()
    converter = Path(sys.executable).with_name("segimage2itkimage")
    subprocess.run([converter, "--inputDICOM", path, "--outputDirectory", out], check=True)
    for number in seg.segment_numbers:
        packed = (out / f"{number}.nrrd").read_bytes().partition(b"\n\n")[2]
        voxels = np.frombuffer(gzip.decompress(packed), "<i2").reshape(masks.shape[:3])
        assert voxels.any() and np.array_equal(voxels > 0, masks[..., number - 1] > 0)


def test_dcmqi_and_highdicom_read_every_real_study(real_studies):
    for result in real_studies:
        if result.kind == "seg":
            assert_read_alike(result.path)
        elif result.kind == "sr":
            assert hd.sr.srread(result.path).content.get_planar_roi_measurement_groups()


@pytest.mark.parametrize("spacing_mm", [(0.2, 0.3), None])
@pytest.mark.parametrize("size", [(96, 120), (95, 121)])
def test_dcmqi_and_highdicom_read_a_runs_masks(tmp_path, spacing_mm, size):
    source = xa_file(tmp_path / "run", textured(5, *size), spacing_mm=spacing_mm)
    lesions = LESIONS[0], replace(LESIONS[1], frame_index=2)
    made = write_results(process(source, FixedEngine(lesions)), tmp_path).objects
    assert_read_alike(tmp_path / "seg.dcm")
    assert [error for result in made for error in errors_in(result.path)] == []


def shape_of(path):
    """All that a template constrains: the tree without its UIDs, numbers and free text."""
    report = pydicom.dcmread(path)
    codes = [e.value for e in report.iterall() if e.keyword in ("CodeValue", "GraphicType")]
    tree = [(c.RelationshipType, c.ValueType) for c in content_items(report)]
    return report.SOPClassUID, tuple(codes), tuple(tree)


def test_pixelmed_passes_every_shape_of_report(real_results, real_studies, tmp_path):
    if not PIXELMED.exists():
        missing("libpixelmed-java is not installed")
    # PixelMed takes seconds a report, and reports of one shape pass or fail together.
    signed = signed_study(xa_file(tmp_path / "run"), tmp_path / "study", "Jane Doe")
    results = *real_results, *real_studies, *signed
    reports = {shape_of(r.path): r.path for r in results if r.kind.startswith("sr")}
    said = run("java", *NO_XPATH_LIMITS, "-cp", PIXELMED, DRIVER, *reports.values())
    assert said.count("Found Root Template TID_1500") == len(reports) >= 5
    assert said.count("IOD validation complete") == len(reports)
    assert [line for line in said.splitlines() if "Error" in line] == []


SOURCES = {
    "simulated": lambda path: xa_file(path, spacing_mm=(0.2, 0.3), r_waves=[1]),
    "one frame": lambda path: xa_file(path, textured(1)),
    "one frame, counted": lambda path: xa_file(path, textured(1), NumberOfFrames=1),
    "odd size": lambda path: xa_file(path, textured(3, 95, 121), PixelAspectRatio=[2, 3]),
    "enhanced": lambda path: xa_file(path, SOPClassUID=ENHANCED_XA, FrameOfReferenceUID="1.2.3"),
    "inverted": lambda path: restated(path, textured(), "MONOCHROME1"),
    "colour": lambda path: restated(path, np.stack([textured()] * 3, -1), "RGB"),
    "old forms": lambda path: xa_file(path, StudyDate="1992.10.13", StudyTime="08:30:00"),
    "no type 2": lambda path: edited(
        xa_file(path),
        **dict.fromkeys(("PatientName", "PatientID", "PatientSex", "StudyDate", "StudyID"), ...),
        **dict.fromkeys(("AccessionNumber", "SeriesNumber", "InstanceNumber"), ...),
    ),
    "ordered": lambda path: xa_file(
        path,
        TimezoneOffsetFromUTC="+0900",
        RequestAttributesSequence=[item(RequestedProcedureID="7", ScheduledProcedureStepID="8")],
    ),
    "shuttered": lambda path: xa_file(
        path, ShutterShape="CIRCULAR", CenterOfCircularShutter=[48, 60], RadiusOfCircularShutter=45
    ),
    "japanese": lambda path: xa_file(
        path, SpecificCharacterSet=["", "ISO 2022 IR 87"], PatientName="Yamada^Tarou=山田^太郎"
    ),
}


@pytest.mark.parametrize("name", SOURCES)
def test_dciodvfy_passes_the_results_of_unusual_files(tmp_path, name):
    outcome = process(SOURCES[name](tmp_path / "run"), FixedEngine(LESIONS))
    earlier = [Reference(pydicom.uid.ComprehensiveSRStorage, "1.2.3.4", "1.2.3.5")]
    objects = write_results(outcome, tmp_path, kinds=KINDS, predecessors=earlier).objects
    assert len(objects) == len(KINDS) - (name == "colour")
    of_study = study_files([outcome], tmp_path / "study")
    assert [error for result in objects + of_study for error in errors_in(result.path)] == []
    # dcmpschk insists on a patient's name, which the standard allows to be empty.
    if name not in ("colour", "no type 2"):
        assert "Test passed" in run("dcmpschk", objects[-1].path)


@pytest.mark.parametrize("name", ["simulated", "one frame"])
def test_a_written_run_is_valid(tmp_path, name):
    assert errors_in(SOURCES[name](tmp_path / "run")) == []


def test_the_check_notices_an_error(tmp_path):
    assert errors_in(edited(xa_file(tmp_path / "run"), RadiationSetting=...))
