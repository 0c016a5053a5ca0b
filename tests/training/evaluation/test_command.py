import json
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from engine.findings import Analysis, Proposal
from engine.findings.run import Run
from engine.pictures import read_image
from engine.pipeline import Engine
from tests.support.sets import save, square_mask, texture
from training.cli import app
from training.data import load
from training.data.raster import rasterise, rectangle
from training.evaluation import PAGE_FILE, RESULT_FILE
from training.evaluation.page import render
from training.evaluation.result import Result
from training.evaluation.scoring import score


def invoke(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_a_skipped_frame_keeps_its_proposals_and_reports_nothing(tmp_path):
    save(tmp_path / "val/images/<b>.png", texture(0))
    save(tmp_path / "val/lesions/<b>.png", square_mask())
    box = (20, 10, 40, 30)
    engine = SimpleNamespace(
        propose=lambda frame, min_score=None: (Proposal(box, 0.9, tuple(rectangle(*box))),),
        analyse=lambda run: Analysis("skipped", "no contrast"),
        segment_lumen=np.zeros_like,
    )
    scores = score(engine, load(tmp_path).val)
    result = Result("model", "cpu", "set", "val")
    result.add(scores)
    written = json.loads(result.to_json())
    assert written["figures"]["proposals"]["pixel_f1"]["value"] == 1
    assert written["figures"]["reported"]["pixel_f1"]["value"] == 0
    assert written["figures"]["reported"]["pixel_hd95_px"]["value"] is None
    assert written["counts"]["frames"] == {"no contrast": 1}
    assert written["counts"]["true_mld_points"]["middle_of_the_label"] == 1
    page = render(result, scores.cases, np.zeros_like)
    assert "val/&lt;b&gt;" in page
    assert "skipped: no contrast" in page


def test_the_shipped_bundle_is_scored_on_what_the_engine_reports(data, tmp_path):
    for task in ("stenosis", "syntax"):
        (tmp_path / "arcade" / task).mkdir(parents=True)
        (tmp_path / "arcade" / task / "val").symlink_to(data / "arcade" / task / "val")
    out = tmp_path / "out"
    run = invoke("evaluate", tmp_path / "arcade", "--out", out, "--limit", 2, "--threads", 1)
    assert run.exit_code == 0, run.output
    written = json.loads((out / RESULT_FILE).read_text())
    assert list(written["figures"]) == ["proposals", "reported", "lumen", "arteries"]
    assert (out / PAGE_FILE).read_text("utf-8").count("data:image/") == 3

    sample = load(tmp_path / "arcade/stenosis").val[0]
    lesions = Engine().analyse(Run([read_image(sample.path)])).lesions
    found = rasterise([lesion.region for lesion in lesions], sample.shape)
    true = sample.lesion_masks().any(axis=0)
    dice = 2 * (found & true).sum() / (found.sum() + true.sum())
    assert written["frames"]["reported"]["stenosis/val/1"]["pixel_f1"] == pytest.approx(
        dice, abs=0.01
    )
    assert "reported pixel_f1" in invoke("compare", out, out).output


def test_a_missing_bundle_or_split_is_refused_with_its_cause(tmp_path):
    save(tmp_path / "val/images/a.png", texture(0))
    save(tmp_path / "val/lesions/a.png", square_mask())
    for options, cause in (
        (("--model", tmp_path), "not a whole model bundle"),
        (("--split", "test"), "has no test frames"),
    ):
        run = invoke("evaluate", tmp_path, "--out", tmp_path / "out", *options)
        assert (run.exit_code, cause in run.output) == (2, True)


@pytest.mark.parametrize("splits", [("val", "test"), ("val",)])
def test_the_test_split_is_scored_by_default_and_its_absence_is_said(tmp_path, splits):
    for seed, split in enumerate(splits):
        save(tmp_path / split / "images/a.png", texture(seed))
        save(tmp_path / split / "lesions/a.png", square_mask())
    run = invoke("evaluate", tmp_path, "--out", tmp_path / "out", "--threads", 1)
    assert json.loads((tmp_path / "out" / RESULT_FILE).read_text())["split"] == splits[-1]
    assert ("no test split" in run.output) == ("test" not in splits)
