"""Running a bundle's networks: through OpenVINO on the CPU, and through torch on CUDA."""

import shutil
from importlib.util import find_spec
from typing import Literal

from engine.inference.bundle import Bundle, BundleError, Role
from engine.inference.cpu import CpuNetwork
from engine.inference.outputs import Network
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


def open_network(bundle: Bundle, role: Role, device: str, threads: int) -> Network:
    if device == "cuda":
        from engine.inference.cuda import CudaNetwork

        return CudaNetwork(bundle, role, lambda: CpuNetwork(bundle, role, threads))
    return CpuNetwork(bundle, role, threads)
