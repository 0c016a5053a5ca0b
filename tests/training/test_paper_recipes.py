from pathlib import Path

import numpy as np
import pytest
import torch

from engine.findings.run import Run
from engine.inference import networks
from engine.inference.bundle import NetworkSpec
from engine.inference.cpu import CpuNetwork
from engine.options import EngineOptions
from engine.pipeline import Engine
from tests.support.bars import bar_sample
from training.data import Dataset
from training.export import write_bundle
from training.recipe import load_recipe
from training.stages import Training

FOLDER = Path(__file__).parents[2] / "config" / "recipes"
RECIPES = sorted([*FOLDER.glob("odyssei*.toml"), *FOLDER.glob("yolo-hca*.toml")])
TINY = """
[stages.{}]
start = "random"
network.input_px = 64
schedule = {{ steps = 3, batch = 2, validations = 1 }}
"""
TINY_DETECTOR = [TINY.format("detector"), 'stages.detector.network.arguments.scale = "n"']
TINY_LUMEN = [
    TINY.format("lumen"),
    'stages.lumen.network.arguments.encoder = "test_resnet"',
    "stages.lumen.settings = { simulated = 1, crops = 4 }",
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    specs = {
        "survey": NetworkSpec(
            architecture="dense", arguments={"encoder": "test_resnet"}, input_px=64
        ),
        "lumen": NetworkSpec(architecture="lumen"),
    }
    built = {role: (x, networks.build(x.architecture, **x.arguments)) for role, x in specs.items()}
    return write_bundle(tmp_path_factory.mktemp("base"), "base", built).folder


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_ends_in_a_bundle_that_the_engine_runs(path, base, tmp_path):
    recipe = load_recipe(path, TINY_DETECTOR + TINY_LUMEN * path.stem.startswith("odyssei"))
    samples = tuple(bar_sample(tmp_path / f"{x}.png", [(x, 30)]) for x in (10, 40, 70))
    dataset = Dataset("bars", samples, samples)
    training = Training(recipe, tmp_path / "run", base)
    for name in recipe.stages:
        training.train(name, dataset, torch.device("cpu"), lambda record, progress: None)
    bundle = training.bundle(dataset)

    batch = np.random.default_rng(0).normal(size=(1, 1, 64, 64)).astype(np.float32)
    for stage in recipe.stages.values():
        assert bundle.manifest.networks[stage.role].training["steps"] == 3
        with torch.no_grad():
            expected = networks.load(bundle, stage.role)(torch.from_numpy(batch))
        exported = CpuNetwork(bundle, stage.role, 1, bfloat16=False)(batch).values()
        for ours, theirs in zip(exported, expected, strict=True):
            np.testing.assert_allclose(ours, theirs[0], rtol=1e-3, atol=1e-4 * np.abs(ours).max())

    engine = Engine(EngineOptions(model=bundle.folder, device="cpu", threads=1))
    frame = samples[0].read()
    boxes = np.array([lesion.box for lesion in engine.propose(frame, min_score=0)]).reshape(-1, 4)
    assert ((boxes >= 0) & (boxes <= (128, 96, 128, 96))).all()
    # An untrained network's masks can all be empty; its boxes cannot.
    assert len(boxes) or recipe.stages["detector"].network.arguments["segment"]
    analysis = engine.analyse(Run([frame]), box=(10, 30, 42, 54))
    assert (analysis.status, len(analysis.lesions)) == ("analysed", 1)
    assert analysis.model.startswith(f"{path.stem} ")


@pytest.mark.parametrize(
    ("name", "stage", "millions"),
    [("odyssei", "detector", 20.1), ("odyssei", "lumen", 45.7), ("yolo-hca", "detector", 22.7)],
)
def test_the_full_recipes_build_networks_of_the_papers_sizes(name, stage, millions):
    spec = load_recipe(FOLDER / f"{name}.toml", []).stages[stage].network
    with torch.device("meta"):
        network = networks.build(spec.architecture, **spec.arguments)
    assert sum(x.numel() for x in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
