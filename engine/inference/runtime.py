"""Running a bundle's networks: through ONNX Runtime on the CPU, and through torch on CUDA."""

import json
import shutil
from importlib.util import find_spec
from typing import Literal

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from safetensors import safe_open

from engine.inference.bundle import GRAPH_WEIGHTS, Bundle, BundleError, Role
from engine.inference.outputs import Network, Outputs, named
from engine.options import Device


def choose_device(device: Device) -> Literal["cpu", "cuda"]:
    # Importing torch takes seconds and hundreds of megabytes, so look for a driver first.
    if device != "cpu" and shutil.which("nvidia-smi") and find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            return "cuda"
    if device == "cuda":
        raise BundleError("CUDA needs an NVIDIA GPU, its driver, and angionode's `cuda` extra.")
    return "cpu"


class CpuNetwork:
    def __init__(self, bundle: Bundle, role: Role, threads: int) -> None:
        self._architecture = bundle.manifest.networks[role].architecture
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # A woken thread often starts on its waker's core, where spinning would hold up both. With
        # small blocks of work, whichever thread does run takes most of it.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.dynamic_block_base", "4")
        graph = bundle.graph(role).read_bytes()
        with safe_open(bundle.weights(role), "numpy") as file:
            weights = {
                name: onnxruntime.OrtValue.ortvalue_from_numpy(
                    file.get_tensor(name).astype(np.float32)
                )
                for name in json.loads(file.metadata()[GRAPH_WEIGHTS])
            }
        options.add_external_initializers(list(weights), list(weights.values()))
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, batch: NDArray[np.float32]) -> Outputs:
        return named(self._architecture, self._session.run(None, {"frames": batch}))


def open_network(bundle: Bundle, role: Role, device: str, threads: int) -> Network:
    if device == "cuda":
        from engine.inference.cuda import CudaNetwork

        return CudaNetwork(bundle, role, lambda: CpuNetwork(bundle, role, threads))
    return CpuNetwork(bundle, role, threads)
