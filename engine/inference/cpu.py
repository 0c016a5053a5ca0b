"""A network on the CPU: its exported graph, in OpenVINO."""

import json
import sys
import threading
from functools import cache
from types import ModuleType

import numpy as np
import onnx
from numpy.typing import NDArray
from safetensors import safe_open

from engine.inference.bundle import GRAPH_WEIGHTS, Bundle, Role
from engine.inference.outputs import Outputs, named

_CONVERTER = "openvino.tools.ovc"
_TRAINED_IN_BFLOAT16 = ("dense", "lumen")


class CpuNetwork:
    def __init__(self, bundle: Bundle, role: Role, threads: int, bfloat16: bool = True) -> None:
        self._architecture = bundle.manifest.networks[role].architecture
        core = _openvino().Core()
        is_quick = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        is_enough = bfloat16 and self._architecture in _TRAINED_IN_BFLOAT16
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if is_quick and is_enough else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": 1,
            # Every worker process would pin its threads to the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        graph = core.read_model(_with_weights(bundle, role))
        self._request = core.compile_model(graph, "CPU", settings).create_infer_request()
        self._in_use = threading.Lock()

    def __call__(self, batch: NDArray[np.float32]) -> Outputs:
        # One pass uses all the threads, so callers lose nothing by taking turns.
        with self._in_use:
            return named(self._architecture, self._request.infer([batch]).to_tuple())


@cache
def _openvino() -> ModuleType:
    """Without its model converter, which is optional and sends usage events as it is imported."""
    is_loaded = _CONVERTER in sys.modules
    sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if not is_loaded:
            del sys.modules[_CONVERTER]
    return openvino


def _with_weights(bundle: Bundle, role: Role) -> bytes:
    model = onnx.load_from_string(bundle.graph(role).read_bytes())
    with safe_open(bundle.weights(role), "numpy") as file:
        names = set(json.loads(file.metadata()[GRAPH_WEIGHTS]))
        for tensor in model.graph.initializer:
            if tensor.name in names:
                values = file.get_tensor(tensor.name).astype(np.float32)
                tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return model.SerializeToString()
