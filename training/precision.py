"""Running a network in lower precision than it is kept in."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


class MixedPrecision(nn.Module):
    """Runs a network in bfloat16 on CUDA, and leaves augmentation and losses in float32."""

    def __init__(self, network: nn.Module, compiled: bool = False, on_cpu: bool = False) -> None:
        super().__init__()
        self._on_cpu = on_cpu and _cpu_has_bfloat16()
        self.network = network
        self._forward = torch.compile(network.forward) if compiled else network.forward

    def forward(self, frames: Tensor) -> Any:
        with torch.autocast(frames.device.type, torch.bfloat16, frames.is_cuda or self._on_cpu):
            outputs = self._forward(frames.contiguous(memory_format=torch.channels_last))
        return tree_map_only(Tensor, Tensor.float, outputs)


def _cpu_has_bfloat16() -> bool:
    """Without the instructions for it, it is emulated, and many times slower than float32."""
    found = torch.cpu.get_capabilities()
    return any(found.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
