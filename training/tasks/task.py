"""What every task is given, and what it must offer the trainer."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from engine.inference.bundle import Thresholds
from engine.inference.outputs import Array, Network, Outputs, named
from training.data import Dataset
from training.recipe import Stage


@dataclass(frozen=True)
class Context:
    stage: Stage
    dataset: Dataset
    device: torch.device
    folder: Path
    """The run's folder. Stages share what they cache in it."""
    trained: Callable[[str], nn.Module]
    """The finished network of an earlier stage."""


@dataclass(frozen=True)
class Validation:
    score: float
    """Higher is better."""
    thresholds: Thresholds | None = None
    """Those that scored best, for the bundle."""


class Task(Protocol):
    def loss(self, network: nn.Module, progress: float) -> Tensor:
        """Draw one batch with torch's global generators and give its loss.

        `progress` runs from 0 to 1. The trainer seeds the generators, and the network's forward
        pass alone runs in mixed precision and gives float32.
        """

    def validate(self, network: nn.Module) -> Validation:
        """Score the network, which is in evaluation mode, with gradients off."""


def as_engine_network(network: nn.Module, context: Context) -> Network:
    """Lets validation go through the engine's own preprocessing and decoding."""

    def run(batch: Array) -> Outputs:
        outputs = network(torch.from_numpy(batch).to(context.device))
        return named(context.stage.network.architecture, (np.asarray(x.cpu()) for x in outputs))

    return run
