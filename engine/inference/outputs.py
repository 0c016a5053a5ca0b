"""The names of each architecture's outputs. Graphs and torch modules give them by position."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from engine.inference.bundle import Architecture

Array = NDArray[np.float32]
Outputs = dict[str, Array]
"""For one frame, so without the batch's axis."""
Network = Callable[[Array], Outputs]
"""Takes 1 x 1 x rows x columns."""

OUTPUTS: dict[Architecture, tuple[str, ...]] = {
    "dense": ("masks", "segments", "content"),
    "lumen": ("lumen",),
    "deeplab": ("lumen",),
    "yolo": ("distances", "scores", "coefficients", "prototypes"),
}
LESION, VESSEL = range(2)
"""The channels of "masks"."""


def named(architecture: Architecture, outputs: Iterable[Array], item: int = 0) -> Outputs:
    """One item of a batch. A YOLO network that finds boxes alone has only two outputs."""
    return {name: batch[item] for name, batch in zip(OUTPUTS[architecture], outputs, strict=False)}


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)
