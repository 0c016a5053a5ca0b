import codecs
import csv
import io
import stat
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from dicom_node.cli import app
from dicom_node.export import COLUMNS, IDENTIFIERS, lesions_csv
from dicom_node.tables import csv_line
from harness.node import write_config
from harness.queue import FOUND, NOT_READ, analyse, arrive
from storage.records import history
from storage.records.cohort import Cohort
from storage.store import Store

PATIENT = {
    "patient_id": "MRN0042",
    "patient_name": "=Müller^Jörg",
    "accession_number": "ACC777",
    "study_date": "20200317",
    "study_uid": "1.2.826.99",
}


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "data")) as opened:
        arrive(opened, "1.2.826.98", label="S31 I4 RAO 30 CAU 20", **PATIENT)
        arrive(opened, "1.2", study_date="20210101")
        analyse(opened), analyse(opened)
        yield opened


@pytest.fixture
def export(tmp_path, store):
    path = write_config(tmp_path)
    return lambda *options: CliRunner().invoke(app, ["export", "-c", str(path), *map(str, options)])


def test_by_default_no_identifier_is_written(export):
    text = export("--until", "2020-12-31").stdout
    (row,) = csv.DictReader(io.StringIO(text))
    assert tuple(row) == COLUMNS
    assert (row["study_year"], row["view"], row["ds_percent"]) == ("2020", "RAO 30 CAU 20", "70.0")
    assert not any(part in text for part in (*PATIENT.values(), "1.2.826", "0317", "ller"))


def test_identifiers_come_when_asked_for_in_a_private_file_and_are_audited(export, store, tmp_path):
    (tmp_path / "ids.csv").write_bytes(codecs.BOM_UTF8 + b'"MRN0042",\r\n\r\n absent \r\n')
    out = tmp_path / "lesions.csv"
    assert export("--identified", "--patients", tmp_path / "ids.csv", "-o", out).exit_code == 0
    assert out.read_bytes().startswith(codecs.BOM_UTF8)
    (row,) = csv.DictReader(io.StringIO(out.read_text("utf-8-sig")))
    expected = PATIENT | {"patient_name": "'=Müller^Jörg", "sop_instance_uid": "1.2.826.98"}
    assert {name: row[name] for name in IDENTIFIERS} == expected
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert history.search_audit(store, "export").rows[0].detail == "identified"


def test_a_missing_folder_is_named(export):
    result = export("--out", "absent/lesions.csv")
    assert result.exit_code == 2 and "no folder absent" in result.output


@pytest.mark.parametrize("content", [b"", b"P1,P2\n", "P1\n".encode("utf-16")])
def test_a_doubtful_patient_list_is_refused_and_never_means_everyone(export, tmp_path, content):
    (tmp_path / "ids.txt").write_bytes(content)
    result = export("--patients", tmp_path / "ids.txt")
    assert (result.exit_code, result.stdout) == (2, "")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('=+-@;,"\t\r\n a', max_size=6), min_size=1, max_size=3))
def test_no_text_starts_a_formula_whatever_the_spreadsheet_splits_at(texts):
    line = csv_line([1, *texts])
    for delimiter in ",;\t":
        for row in csv.reader(io.StringIO(line, newline=""), delimiter=delimiter):
            assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row)
    (row,) = csv.reader(io.StringIO(line, newline=""))
    assert [cell.replace("'", "") for cell in row[1:]] == texts


def test_no_text_steers_the_terminal_that_shows_it():
    assert csv_line(["Zoë\x1b[2J\x9b\x07"]) == "Zoë\ufffd[2J\ufffd\ufffd\r\n"


def test_numbers_stay_numbers_and_the_unknown_is_empty():
    assert csv_line([-1.5, None, 0]) == "-1.5,,0\r\n"


def test_a_study_with_a_failed_run_does_not_look_clear(export, store):
    study = {"study_uid": "7.1", "patient_id": "P7"}
    arrive(store, "7.1.1", **study), arrive(store, "7.1.2", **study)
    ids = [analyse(store, replace(FOUND, lesions=())), analyse(store, NOT_READ)]
    rows = csv.DictReader(io.StringIO(export("--all-runs").stdout))
    assert [row["runs_not_analysed"] for row in rows] == ["0", "0", "1"]
    rows = csv.DictReader(lesions_csv(store, Cohort(job_ids=ids, with_clear_runs=True)))
    expected = [("0", "automatic"), ("", "not analysed (failed)")]
    assert [(row["lesion_count"], row["result"]) for row in rows] == expected
    assert [study.failed for study in history.search_studies(store).rows] == [1, 0, 0]
