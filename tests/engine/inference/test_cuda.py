from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from engine.images import standardise
from engine.inference.bundle import load_bundle
from engine.inference.outputs import sigmoid
from engine.inference.runtime import open_network
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.simulator import simulate_frame, simulate_run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def batch(seed, side_px=512):
    return standardise(simulate_frame(seed).frame[:side_px, :side_px].copy())[None, None]


def test_the_gpu_is_chosen_and_finds_what_the_cpu_finds():
    run = simulate_run(1).run
    gpu, cpu = Engine(), Engine(EngineOptions(device="cpu"))
    ours, theirs = gpu.analyse(run), cpu.analyse(run)
    assert gpu.device == "cuda"
    assert ours.key_index == theirs.key_index
    assert len(ours.lesions) == len(theirs.lesions) > 0
    assert ours.lesions[0].measurement.ds_percent == pytest.approx(
        theirs.lesions[0].measurement.ds_percent, abs=1
    )


def test_threads_and_shapes_do_not_mix_up_a_graphs_buffers():
    gpu, cpu = (open_network(load_bundle(), "lumen", device, 1) for device in ("cuda", "cpu"))
    crops = [batch(seed, 256 + 64 * (seed % 3)) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for crop, outputs in zip(crops, pool.map(gpu, crops), strict=True):
            np.testing.assert_allclose(
                sigmoid(outputs["lumen"]), sigmoid(cpu(crop)["lumen"]), atol=0.05
            )


def test_a_full_gpu_is_survived_and_used_again(caplog):
    gpu, cpu = (open_network(load_bundle(), "survey", device, 1) for device in ("cuda", "cpu"))
    frame = batch(0)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        np.testing.assert_allclose(gpu(frame)["masks"], cpu(frame)["masks"], atol=1e-4)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "out of memory" in caplog.text
    caplog.clear()
    np.testing.assert_allclose(
        sigmoid(gpu(frame)["masks"]), sigmoid(cpu(frame)["masks"]), atol=0.05
    )
    assert not caplog.text
