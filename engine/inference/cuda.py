"""A network on CUDA, in half precision, replayed from one captured graph per input shape."""

import logging
import threading
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from engine.inference import networks
from engine.inference.bundle import Bundle, Role
from engine.inference.outputs import Network, Outputs, named

log = logging.getLogger(__name__)

_GPU = threading.Lock()
"""A graph has one set of buffers, and nothing else may reach the GPU during a capture."""


class CudaNetwork:
    def __init__(self, bundle: Bundle, role: Role, on_cpu: Callable[[], Network]) -> None:
        self._module = networks.load(bundle, role)
        self._architecture = bundle.manifest.networks[role].architecture
        self._on_cpu = cache(on_cpu)
        self._captured = lru_cache(maxsize=128)(self._capture)

    def __call__(self, batch: NDArray[np.float32]) -> Outputs:
        try:
            with _GPU, torch.inference_mode():
                graph, source, outputs = self._captured(batch.shape)
                source.copy_(torch.from_numpy(batch))
                graph.replay()
                return named(self._architecture, [output.cpu().numpy() for output in outputs])
        except RuntimeError as error:
            # Only torch's own allocator raises OutOfMemoryError; CUDA's start-up does not.
            if "out of memory" not in str(error):
                raise
            log.warning("The GPU is out of memory; this pass runs on the CPU")
            self._captured.cache_clear()
            return self._on_cpu()(batch)

    def _capture(
        self, shape: tuple[int, ...]
    ) -> tuple[torch.cuda.CUDAGraph, torch.Tensor, list[torch.Tensor]]:
        self._module.cuda()
        source = torch.zeros(shape, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            self._module(source)  # Libraries allocate on first use, which a capture forbids.
            with torch.cuda.graph(graph):
                outputs = [output.float() for output in self._module(source)]
        return graph, source, outputs
