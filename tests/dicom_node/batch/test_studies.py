"""`analyze` sums up each study among its DICOM inputs."""

import json

import pymupdf
from typer.testing import CliRunner

from dicom_node.cli import app
from engine.simulator import simulate_run
from harness.xa import as_bytes, xa_file


def test_each_patients_study_gets_a_report_that_lists_its_failed_runs(tmp_path):
    frames, out = as_bytes(simulate_run(1, frames=8).run.frames), tmp_path / "out"
    paths = [
        xa_file(
            tmp_path / name, frames, StudyInstanceUID="2.25.1", PatientID=name[0], SeriesNumber=n
        )
        for n, name in enumerate(("A1.dcm", "A2.dcm", "B1.dcm"), 1)
    ]
    paths[1].write_bytes(paths[1].read_bytes()[:9000])
    (tmp_path / "copy.dcm").write_bytes(paths[0].read_bytes())
    arguments = ["analyze", str(tmp_path / "copy.dcm"), *map(str, paths), "--out", str(out)]
    assert CliRunner().invoke(app, arguments).exit_code == 1
    studies = {path.parent: json.loads(path.read_text()) for path in out.glob("*/study.json")}
    statuses = {tuple(run["status"] for run in x["runs"]): k for k, x in studies.items()}
    assert set(statuses) == {("analysed", "failed"), ("analysed",)}
    report = statuses["analysed", "failed"] / "report.pdf"
    assert "1 of 2 runs failed" in " ".join(pymupdf.open(report)[0].get_text().split())
    (lesion,) = studies[report.parent]["lesions"]
    assert lesion["id"] == json.loads((out / "A1" / "result.json").read_text())["lesions"][0]["id"]
    written = report.stat().st_mtime_ns
    CliRunner().invoke(app, arguments)
    assert report.stat().st_mtime_ns == written
