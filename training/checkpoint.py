"""What a stage leaves in its folder, as safetensors: its state, and the weights it keeps."""

from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from engine.inference.bundle import Thresholds

STATE = "state.safetensors"
KEPT = "kept.safetensors"


class Record(BaseModel):
    """How far a stage has come."""

    step: int = 0
    seconds: float = 0
    device: str = "cpu"
    scores: list[float] = []
    kept_score: float | None = None
    thresholds: Thresholds | None = None
    finished: bool = False


def save(path: Path, tensors: dict[str, Tensor], record: Record) -> None:
    partial = path.with_suffix(".partial")
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    save_file(copies, partial, {"record": record.model_dump_json()})
    partial.replace(path)


def read_record(path: Path) -> Record:
    if not path.exists():
        return Record()
    with safe_open(path, "pt") as file:
        return Record.model_validate_json(file.metadata()["record"])


def state_of(modules: nn.Module, optimisers: list[torch.optim.Optimizer]) -> dict[str, Tensor]:
    tensors = dict(modules.state_dict())
    for number, optimiser in enumerate(optimisers):
        for index, slots in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{slot}": value for slot, value in slots.items()}
    return tensors


def restore(path: Path, modules: nn.Module, optimisers: list[torch.optim.Optimizer]) -> None:
    tensors = load_file(path)
    modules.load_state_dict({name: x for name, x in tensors.items() if "/" not in name})
    states: list[dict[int, Any]] = [{} for _ in optimisers]
    for name, value in tensors.items():
        if "/" in name:
            number, index, slot = name.split("/")
            states[int(number)].setdefault(int(index), {})[slot] = value
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
