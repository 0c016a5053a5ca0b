from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from dicom_node.process import process
from dicom_node.results import canvas, encoding, files
from dicom_node.results.instance import code_item
from dicom_node.results.kinds import KINDS
from harness.findings import FixedEngine, lesion_at, unmeasured_at
from harness.studies import study_files
from harness.xa import xa_file


@pytest.mark.parametrize(
    ("character_set", "name"),
    [(None, "Doe"), ("ISO_IR 100", "Müller"), (["", "ISO 2022 IR 87"], "山田")],
)
def test_every_object_has_the_bytes_that_pydicom_writes(tmp_path, monkeypatch, character_set, name):
    compared = set()

    def save(instance, path):
        encoding.save(instance, path)
        instance.save_as(theirs := BytesIO(), enforce_file_format=True)
        assert path.read_bytes() == theirs.getvalue(), path.name
        compared.add(path.stem)

    monkeypatch.setattr(files, "save", save)
    about = {"PatientName": name, "ProcedureCodeSequence": [code_item("1", "99X", name)]}
    source = xa_file(tmp_path / "run", SpecificCharacterSet=character_set, **about)
    outcome = process(source, FixedEngine((lesion_at(50, 40), unmeasured_at(80, 70))))
    files.write_objects(outcome, tmp_path, KINDS)
    study_files([outcome], tmp_path / "study")
    assert compared >= {*KINDS, "pdf"}


def test_a_picture_reads_back_from_its_png():
    page = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    png = canvas.as_png(page)
    Image.open(BytesIO(png)).verify()
    assert np.array_equal(Image.open(BytesIO(png)), page)
