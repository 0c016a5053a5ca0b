"""The torch definition of every network. The CPU path runs their exported graphs instead.

Each takes N x 1 x H x W standardised frames and, in evaluation mode, gives a tuple of tensors,
which `engine.inference.outputs` names.
`pretrained=True`, which only training passes, starts its encoder from ImageNet weights.
"""

from collections.abc import Callable
from typing import Any

from safetensors.torch import load_file
from torch import nn

from engine.inference.bundle import Architecture, Bundle, Role
from engine.inference.networks.dense import Dense, Lumen


def _deeplab(**arguments: Any) -> nn.Module:
    from engine.inference.networks.deeplab import DeepLab

    return DeepLab(**arguments)


def _yolo(**arguments: Any) -> nn.Module:
    # ultralytics is imported only when a bundle or a recipe needs it.
    from engine.inference.networks.yolo import Yolo

    return Yolo(**arguments)


DEFINITIONS: dict[Architecture, Callable[..., nn.Module]] = {
    "dense": Dense,
    "lumen": Lumen,
    "deeplab": _deeplab,
    "yolo": _yolo,
}


def build(architecture: Architecture, **arguments: Any) -> nn.Module:
    return DEFINITIONS[architecture](**arguments)


def load(bundle: Bundle, role: Role) -> nn.Module:
    spec = bundle.manifest.networks[role]
    network = build(spec.architecture, **spec.arguments)
    network.load_state_dict(load_file(bundle.weights(role)))
    return network.eval()
