"""Real frames with traits from public bug reports give the result of the clean file."""

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import ImplicitVRLittleEndian

from dicom_node import records
from dicom_node.process import process
from dicom_node.reading.source import open_source
from dicom_node.results.files import write_results
from engine.pipeline import Engine
from harness.node import running_node, settled
from harness.pacs import Pacs, send
from harness.programs import missing, run


@pytest.fixture(scope="module")
def cases(data):
    paths = sorted((data.parent / "field-cases").glob("*.dcm"))
    return {path.stem: path for path in paths} or missing("no field-cases beside the test data")


def assert_alike(found, clean, name):
    assert len(found.lesions) == len(clean.lesions) > 0, name
    for lesion, expected in zip(found.lesions, clean.lesions, strict=True):
        assert lesion.point == pytest.approx(expected.point, abs=8), name
        assert lesion.ds_percent == pytest.approx(expected.ds_percent, abs=2), name
        mld_mm = clean.to_mm(expected.measurement.mld_px)
        assert found.to_mm(lesion.measurement.mld_px) == pytest.approx(mld_mm, rel=0.05), name


def test_through_analyze(cases, tmp_path):
    engine = Engine()
    clean = process(cases["clean"], engine).analysis
    clean_frame = open_source(cases["clean"]).run.frames[0]
    for name, path in cases.items():
        outcome = process(path, engine)
        assert_alike(outcome.analysis, clean, name)
        written = write_results(outcome, tmp_path / name)
        assert written.picture_png
        assert bool(written.objects) == (name != "blank_series_uid")
        if name in ("inverse_shape", "voi_table"):
            state, shown = tmp_path / name / "presentation.dcm", tmp_path / "shown.pgm"
            run("dcmp2pgm", "-p", state, path, shown)
            assert np.corrcoef(np.ravel(Image.open(shown)), clean_frame.ravel())[0, 1] > 0.99, name
        for made in written.objects:
            run("dcmconv", "+ti", made.path, tmp_path / "implicit")
            assert "E: " not in run("dcmdump", "+P", "SOPClassUID", tmp_path / "implicit"), name


def test_through_the_node(cases, tmp_path):
    sent = [name for name, path in cases.items() if pydicom.dcmread(path).SeriesInstanceUID]
    with (
        Pacs(syntaxes=[ImplicitVRLittleEndian]) as pacs,
        running_node(tmp_path, real_engine=True, peers=[pacs.peer()]) as node,
    ):
        assert [send(node.receiver.port, cases[name]) for name in sent] == [0] * len(sent)
        jobs = settled(node.store, 300)
        found = dict(zip(sent, (records.read(node.store, job.id) for job in jobs), strict=True))
    for name, analysis in found.items():
        assert_alike(analysis, found["clean"], name)
    reports = pacs.of_modality("SR")
    for name in sent:
        study = pydicom.dcmread(cases[name]).StudyInstanceUID
        report = next(x for x in reports if x.StudyInstanceUID == study)
        (tmp_path / "received").write_bytes(pacs.bodies[report.SOPInstanceUID])
        assert "[SR]" in run("dcmdump", "-f", "-ti", "+P", "Modality", tmp_path / "received"), name
