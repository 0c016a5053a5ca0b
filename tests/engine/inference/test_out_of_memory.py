import numpy as np
import pytest
import torch

from engine.inference.bundle import load_bundle
from engine.inference.runtime import open_network

CROP = np.random.default_rng(0).normal(size=(1, 1, 32, 32)).astype(np.float32)


def failing_gpu(monkeypatch, error):
    def fail(module):
        raise error

    monkeypatch.setattr(torch.nn.Module, "cuda", fail)
    return open_network(load_bundle(), "lumen", "cuda", 1)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUDA error: out of memory")],
)
def test_a_pass_that_does_not_fit_on_the_gpu_runs_on_the_cpu(monkeypatch, error):
    expected = open_network(load_bundle(), "lumen", "cpu", 1)(CROP)
    np.testing.assert_array_equal(failing_gpu(monkeypatch, error)(CROP)["lumen"], expected["lumen"])


def test_other_faults_of_the_gpu_are_not_hidden(monkeypatch):
    with pytest.raises(RuntimeError, match="illegal"):
        failing_gpu(monkeypatch, RuntimeError("CUDA error: an illegal memory access"))(CROP)
