import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from typer.testing import CliRunner

from engine.findings.run import Run
from engine.inference.bundle import load_bundle
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.simulator import simulate_frame
from tests.support.sets import save, write_voc
from training.augment.geometry import affine_grid, warp
from training.cli import app
from training.corpus import LESION, real_planes
from training.data import load
from training.evaluation.change import verdict
from training.evaluation.compare import Comparison
from training.evaluation.statistics import Estimate
from training.recipe import load_recipe
from training.tasks.survey_frames import _fill_in, _teach


def write_set(folder, seeds):
    """Simulated frames as a COCO set, each lesion outlined and also standing in for a vessel."""
    for split, chosen in (("train", seeds[:-1]), ("val", seeds[-1:])):
        (folder / split / "images").mkdir(parents=True)
        (folder / split / "annotations").mkdir()
        images, annotations = [], []
        for seed in chosen:
            shown = simulate_frame(seed)
            Image.fromarray(np.uint8(255 * shown.frame)).save(folder / split / f"images/{seed}.png")
            images.append({"id": seed, "file_name": f"{seed}.png", "width": 512, "height": 512})
            annotations += [
                {
                    "image_id": seed,
                    "category_id": kind,
                    "segmentation": [np.ravel(x.region).tolist()],
                }
                for x in shown.lesions
                for kind in (1, 2)
            ]
        categories = [{"id": 1, "name": "stenosis"}, {"id": 2, "name": "vessel"}]
        coco = {"images": images, "annotations": annotations, "categories": categories}
        (folder / split / f"annotations/{split}.json").write_text(json.dumps(coco))
    return folder


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    seeds = [seed for seed in range(12) if simulate_frame(seed).lesions][:3]
    return write_set(tmp_path_factory.mktemp("set"), seeds)


def train(name, data, out, *more, options=()):
    lines = []
    for stage, spec in load_recipe(Path(name), []).stages.items():
        lines += [f"stages.{stage}.schedule = {{steps = 2, batch = 2, validations = 1}}"]
        lines += [f"stages.{stage}.settings.simulated = 8"]
        if spec.task == "survey":
            lines += [f"stages.{stage}.settings.window_px = 64"]
        if spec.task == "survey" and spec.start != "base":
            small = "{encoder = 'test_resnet', widths = [16, 8, 8, 8]}"
            lines += [f"stages.{stage}.network.arguments = {small}"]
        if spec.start == "imagenet":
            lines += [f"stages.{stage}.start = 'random'"]
    overrides = [word for line in (*lines, *more) for word in ("--set", line)]
    arguments = ["train", Path(name), "--data", data, "--out", out, "--device", "cpu", *options]
    return CliRunner().invoke(app, [*map(str, arguments), *overrides], catch_exceptions=False)


@pytest.mark.parametrize("name", ["default", "default-cpu", "fine-tune"])
def test_a_recipe_ends_in_a_bundle_that_the_engine_runs(name, labelled, tmp_path):
    result = train(name, labelled, tmp_path)
    assert result.exit_code == 0, result.output
    bundle = load_bundle(tmp_path / "bundle")
    assert bundle.manifest.networks["survey"].training["steps"] == 2
    assert bundle.manifest.sha256 != load_bundle().manifest.sha256
    engine = Engine(EngineOptions(bundle.folder, "cpu"))
    assert engine.analyse(Run([simulate_frame(1).frame])).model.startswith(f"{name} ")


def test_learning_names_changes_the_names_alone(labelled, tmp_path):
    result = train("names", labelled, tmp_path / "run", options=("--class", "vessel=6"))
    assert result.exit_code == 0, result.output
    before, after = (
        load_file(load_bundle(x).weights("survey")) for x in (None, tmp_path / "run/bundle")
    )
    changed = {name.split(".")[0] for name in after if not torch.equal(before[name], after[name])}
    assert changed == {"naming"}


def test_names_are_not_learned_from_a_set_without_any(labelled, tmp_path):
    result = train("names", labelled, tmp_path)
    assert result.exit_code == 2 and "segments are named" in result.output


def test_boxes_alone_fine_tune_the_model_and_it_is_scored_beside_the_earlier_one(tmp_path):
    seeds = [seed for seed in range(12) if simulate_frame(seed).lesions][:3]
    for split, seed in zip(("train", "val", "test"), seeds, strict=True):
        shown = simulate_frame(seed)
        save(tmp_path / "set" / split / "a.png", 255 * shown.frame)
        boxes = [("stenosis", "box", np.reshape(x.box, (2, 2))) for x in shown.lesions]
        write_voc(tmp_path / "set" / split / "a.xml", "a.png", boxes, (512, 512))
    result = train("fine-tune", tmp_path / "set", tmp_path / "run")
    assert result.exit_code == 0, result.output
    assert "On 1 test frames" in result.output
    assert "The score for proposed boxes" in result.output
    before, after = (
        json.loads((tmp_path / "run" / name / "evaluation.json").read_text())
        for name in ("before", "after")
    )
    assert before["model"] == load_bundle().identity
    assert after["model"] == load_bundle(tmp_path / "run" / "bundle").identity
    assert list(after["frames"]["reported"]) == ["test/a"]


@pytest.mark.parametrize(
    ("gain", "said"),
    [
        ((-0.1, -0.2, -0.02), "fell.*keep the earlier one"),
        ((0.1, -0.02, 0.2), "rose.*do not show"),
        ((0.1, 0.02, 0.2), "rose.*is better on"),
    ],
)
def test_the_verdict_follows_the_interval_of_the_change(gain, said):
    assert re.search(said, verdict("F1", Comparison(0.5, 0.5, Estimate(*gain, 10), 1)))


def test_thresholds_are_never_chosen_on_normal_frames_alone(tmp_path):
    write_set(tmp_path / "set", [1, 2])
    (labels,) = (tmp_path / "set/val").rglob("*.json")
    labels.write_text(json.dumps(json.loads(labels.read_text()) | {"annotations": []}))
    folders = ["--data", str(tmp_path / "set"), "--out", str(tmp_path / "out")]
    said = CliRunner().invoke(app, ["train", "fine-tune", *folders]).output
    assert "validation frame that has a lesion" in " ".join(said.split())


def test_an_unknown_recipe_is_answered_with_those_there_are(labelled, tmp_path):
    arguments = ["train", "finetune", "--data", str(labelled), "--out", str(tmp_path)]
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, "fine-tune" in result.output) == (2, True)


def test_a_run_is_not_resumed_with_other_data_or_settings(labelled, tmp_path):
    out = tmp_path / "run"
    assert train("default-cpu", labelled, out).exit_code == 0
    assert train("default-cpu", labelled, out).exit_code == 0
    assert "other settings" in train("default-cpu", labelled, out, "seed = 5").output
    others = write_set(tmp_path / "others", [20, 21, 22])
    assert "other data" in train("default-cpu", others, out).output


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("stages.survey.schedule.stepz = 3", "stepz"),
        ("stages.survey.settings.windows = 3", "windows"),
        ("stages.survey.start = 'absent.safetensors'", "absent.safetensors"),
        ("stages.survey.settings.teachers = ['nobody']", "nobody"),
        ("stages.survey.network.arguments.encoder = 'nonesuch'", "nonesuch"),
        ("stages.survey.network.arguments.depth = 3", "depth"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(labelled, tmp_path, line, named):
    result = train("default-cpu", labelled, tmp_path, line)
    assert result.exit_code == 2
    assert named in result.output


def test_a_teachers_views_are_turned_back_to_where_they_came_from():
    class Echo(torch.nn.Module):
        def forward(self, frames):
            masks = 20 * torch.nn.functional.avg_pool2d(frames, 2).expand(-1, 2, -1, -1) - 40
            return masks, torch.zeros(len(frames), 26, 64, 64), None

    planes = torch.zeros(1, 1, 512, 512, dtype=torch.uint8)
    planes[..., 100:140, 340:400] = 255
    taught = _teach([Echo()], planes)[0, 0]
    assert taught[104:136, 344:396].min() == 255
    taught[96:144, 336:404] = 0
    assert taught.max() == 0


def test_the_plain_window_is_the_frame_itself():
    frames, zero = torch.rand(1, 1, 16, 16), torch.zeros(1, 2)
    grid = affine_grid(zero, zero + 1, zero[:, 0], torch.tensor([True]), 16)
    torch.testing.assert_close(warp(frames, grid), frames.flip(3))


def test_no_teacher_teaches_a_lesion_where_a_person_has_rejected_one(tmp_path):
    (tmp_path / "train").mkdir()
    Image.new("L", (256, 256), 128).save(tmp_path / "train/a.png")
    square = [[40, 40, 60, 40, 60, 60, 40, 60]]
    coco = {
        "categories": [{"id": 1, "name": "stenosis"}, {"id": 2, "name": "not a stenosis"}],
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "category_id": 2, "segmentation": square}],
    }
    (tmp_path / "train/annotations.json").write_text(json.dumps(coco))
    (sample,) = load(tmp_path).train
    real = torch.from_numpy(real_planes(sample))[None]
    _fill_in(real, torch.full((1, 3, 512, 512), 200, dtype=torch.uint8), [sample], 0.3)
    assert sample.lesions == () and real[0, LESION, 300, 300] == 60
    assert not real[0, LESION, 75:125, 75:125].any()
