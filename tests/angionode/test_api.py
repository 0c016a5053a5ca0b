import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest

import angionode
from engine.arrays import run_from_array
from engine.pipeline import Engine
from engine.simulator import simulate_run
from harness.programs import run
from harness.xa import as_bytes, xa_file

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.fixture(scope="module")
def frames():
    return as_bytes(simulate_run(1, frames=12).run.frames)


@pytest.fixture(scope="module")
def source(tmp_path_factory, frames):
    return xa_file(tmp_path_factory.mktemp("api") / "run.dcm", frames, spacing_mm=(0.28, 0.28))


@pytest.fixture(scope="module")
def analysis(source):
    return angionode.analyze(source)


def test_the_reference_pages_examples_run(source, monkeypatch):
    monkeypatch.chdir(source.parent)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S):
        exec(example, names)
    assert [path.name for path in names["paths"]] == ["key_image.dcm", "seg.dcm", "sr.dcm"]
    assert names["from_array"].lesions[0].ds_percent == names["analysis"].lesions[0].ds_percent
    assert names["from_array"].to_mm(10) == 2.8
    assert 0 < names["regions"].sum() < names["lumens"].sum()
    stored = angionode.Analysis.from_json(Path("results/result.json").read_text())
    assert stored == names["analysis"] == stored


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x[None],
        lambda x: x / 255,
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: np.dstack([x] * 3),
        lambda x: np.dstack([x, x, x, np.full_like(x, 255)])[None],
        lambda x: x[..., None],
    ],
)
def test_every_form_of_an_array_gives_the_same_lesion(frames, change):
    expected = angionode.analyze(frames[8]).lesions[0]
    found = angionode.analyze(change(frames[8])).lesions[0]
    assert found.box == expected.box
    assert found.ds_percent == pytest.approx(expected.ds_percent, abs=0.1)


def test_the_engine_takes_an_array(frames):
    assert Engine().analyse(frames[8]) == angionode.analyze(frames[8])


def test_a_compressed_dataset_is_read_and_left_as_it_was(source, analysis, tmp_path):
    run("dcmcjpeg", source, tmp_path / "lossless")
    dataset = pydicom.dcmread(tmp_path / "lossless")
    assert angionode.analyze(dataset) == analysis
    assert dataset == pydicom.dcmread(tmp_path / "lossless")


def test_an_arrays_byte_order_changes_no_grey_value(frames):
    deep = frames[8].astype("<u2") * 9
    little, big = (run_from_array(x).frames[0] for x in (deep, deep.astype(">u2")))
    assert (little == big).all()


def test_numpys_numbers_serve_as_arguments(frames):
    found = angionode.analyze(frames[8], min_ds_percent=np.int64(30), frame_ms=np.float32(66))
    assert found == angionode.analyze(frames[8])


def test_one_pixel_size_keeps_the_shape_of_the_headers_pixels(frames, tmp_path):
    tall = xa_file(tmp_path / "tall.dcm", frames[8:9, ::2], spacing_mm=(0.56, 0.28))
    stated, given = angionode.analyze(tall), angionode.analyze(tall, pixel_mm=0.25)
    assert (given.calibration.row_mm, given.calibration.column_mm) == (0.5, 0.25)
    assert given.lesions[0].measurement == stated.lesions[0].measurement


def test_a_dataset_of_pixels_alone_is_told_the_fix(frames):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(frames[8], "MONOCHROME2", 8)
    with pytest.raises(ValueError, match="give its pixel_array"):
        angionode.analyze(dataset)


def test_a_lesion_on_a_frame_that_was_not_kept_is_told_the_fix(analysis):
    moved = replace(analysis, lesions=(replace(analysis.lesions[0], frame_index=0),))
    with pytest.raises(ValueError, match="Frame 1 was not kept"):
        moved.picture()


def test_a_result_is_short_to_print_and_shows_as_a_picture(analysis):
    assert re.fullmatch(r"<Analysis: 1 lesion, DS \d\d%>", repr(analysis))
    assert len(repr(analysis.lesions)) < 90
    assert analysis._repr_png_().startswith(b"\x89PNG")
    assert analysis != replace(analysis, lesions=())


def test_changed_findings_are_what_is_written(analysis, tmp_path):
    replace(analysis, lesions=()).write(tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["lesions"] == []
    assert not (tmp_path / "seg.dcm").exists()


@pytest.mark.parametrize(
    ("arguments", "error", "fix"),
    [
        ({"source": [[0, 1]]}, TypeError, "np.asarray"),
        ({"source": np.zeros(9)}, ValueError, "rows x columns"),
        ({"source": np.zeros((99, 99), bool)}, TypeError, "integers or floats"),
        ({"source": np.full((99, 99), np.nan)}, ValueError, "nan_to_num"),
        ({"source": np.zeros((9, 3000))}, ValueError, "limit is 2048"),
        ({"source": pydicom.Dataset()}, ValueError, "stop_before_pixels"),
        ({"source": "absent.dcm"}, FileNotFoundError, "absent.dcm"),
        ({"source": __file__}, angionode.UnreadableError, "not a DICOM"),
        ({"frame_ms": "66"}, TypeError, "milliseconds"),
        ({"frame": 0}, ValueError, "counted from 1"),
        ({"frame": 13}, ValueError, "the run has 12"),
        ({"box": (1, 2, 3)}, ValueError, "four numbers"),
        ({"pixel_mm": 280}, ValueError, "mm at the heart"),
        ({"method": "best"}, ValueError, "'profile', 'skeleton'"),
        ({"min_ds_percent": float("nan")}, ValueError, "0 to 100"),
        ({"model": "absent"}, angionode.BundleError, "not a whole model bundle"),
    ],
)
def test_a_wrong_argument_is_told_the_fix(source, arguments, error, fix):
    with pytest.raises(error, match=fix):
        angionode.analyze(**{"source": source} | arguments)


def test_an_array_has_no_dicom_objects(frames, tmp_path):
    with pytest.raises(ValueError, match="need a DICOM source"):
        angionode.analyze(frames[8]).write_dicom(tmp_path)


def test_importing_and_calling_change_nothing_in_the_process(source, tmp_path):
    script = f"""
import gc, logging, os, signal, sys, warnings
import cv2, highdicom, numpy, onnx, PIL.Image, pydicom, threadpoolctl

def state():
    return (
        dict(vars(pydicom.config.settings)), gc.isenabled(), gc.get_freeze_count(),
        gc.get_threshold(), list(warnings.filters), dict(os.environ), cv2.getNumThreads(),
        numpy.geterr(), PIL.Image.MAX_IMAGE_PIXELS, list(logging.root.handlers),
        logging.getLogger("pydicom").level, signal.getsignal(signal.SIGINT), os.nice(0),
        min(x["num_threads"] for x in threadpoolctl.threadpool_info()),
    )

before = state()
import angionode
angionode.analyze({str(source)!r}).write({str(tmp_path)!r})
assert state() == before, [(a, b) for a, b in zip(before, state()) if a != b]
assert not {{"torch", "sqlalchemy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
