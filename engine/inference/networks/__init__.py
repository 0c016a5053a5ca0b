"""The torch definition of every network. The CPU path runs their exported graphs instead.

Each takes N x 1 x H x W standardised frames and, in evaluation mode, gives a tuple of tensors.
`pretrained=True`, which only training passes, starts its encoder from ImageNet weights.
"""

from pkgutil import resolve_name
from typing import Any

from safetensors.torch import load_file
from torch import nn

from engine.inference.bundle import Architecture, Bundle, Role

_DEFINITIONS: dict[Architecture, str] = {
    "dense": "engine.inference.networks.dense:Dense",
    "lumen": "engine.inference.networks.dense:Lumen",
    "yolo": "engine.inference.networks.yolo:Yolo",
    "deeplab": "engine.inference.networks.deeplab:DeepLab",
}


def build(architecture: Architecture, **arguments: Any) -> nn.Module:
    return resolve_name(_DEFINITIONS[architecture])(**arguments)


def load(bundle: Bundle, role: Role) -> nn.Module:
    spec = bundle.manifest.networks[role]
    network = build(spec.architecture, **spec.arguments)
    network.load_state_dict(load_file(bundle.weights(role)))
    return network.eval()
