import json
import shutil

import numpy as np
import pytest
import torch

from engine.images import standardise
from engine.inference import networks
from engine.inference.bundle import SHIPPED, BundleError, load_bundle
from engine.inference.cpu import CpuNetwork
from engine.inference.outputs import sigmoid
from engine.inference.runtime import choose_device
from engine.simulator import simulate_frame


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "bundle")


def test_the_shipped_bundle_is_whole_and_under_30_mb():
    assert sum(path.stat().st_size for path in load_bundle().files()) < 30e6


@pytest.mark.parametrize(("role", "shape"), [("survey", (512, 512)), ("lumen", (96, 160))])
def test_the_compiled_graph_agrees_with_the_torch_definition(role, shape):
    bundle = load_bundle()
    batch = standardise(simulate_frame(3_000_000).frame[: shape[0], : shape[1]])[None, None]
    with torch.inference_mode():
        expected = networks.load(bundle, role)(torch.from_numpy(batch))
    exact, quick = (CpuNetwork(bundle, role, 1, bfloat16=x)(batch).values() for x in (False, True))
    for ours, rounded, theirs in zip(exact, quick, expected, strict=True):
        np.testing.assert_allclose(ours, theirs[0].numpy(), atol=2e-3)
        assert np.abs(sigmoid(rounded) - sigmoid(ours)).mean() < 0.005


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.iterdir()))
@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_a_damaged_bundle_is_an_error_that_names_the_file(copy, name, damage):
    if damage == "missing":
        (copy / name).unlink()
    else:
        (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(BundleError, match=name):
        load_bundle(copy)


@pytest.mark.parametrize(
    ("change", "named"), [({"format": 2}, "format"), ({"networks": {}}, "survey")]
)
def test_a_manifest_that_cannot_be_followed_is_refused(copy, change, named):
    path = copy / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(BundleError, match=named):
        load_bundle(copy)


def test_a_bundle_with_an_edited_threshold_is_cited_as_another(copy):
    path, shipped = copy / "manifest.json", load_bundle()
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest))
    assert load_bundle(copy).identity == f"{manifest['name']} {manifest['version']}"
    manifest["networks"]["survey"]["thresholds"]["score"] = 0.9
    path.write_text(json.dumps(manifest))
    assert load_bundle(copy).identity.startswith(f"{shipped.identity}+")


def test_asking_for_cuda_where_there_is_none_is_an_error(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert choose_device("auto") == "cpu"
    with pytest.raises(BundleError, match="NVIDIA"):
        choose_device("cuda")
