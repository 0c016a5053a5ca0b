"""ultralytics' YOLO11 and YOLO11-seg, with an optional ImageNet backbone and optional HCA."""

from typing import Any, Literal

import timm
import torch
from torch import Tensor, nn

from engine.inference.bundle import BundleError
from engine.inference.networks.hca import Hca
from engine.inference.networks.offline import ROOT, YAML, initialize_weights, parse_model
from engine.inference.proposers.yolo import STRIDES_PX

_TAPS = (4, 6, 8)
"""The layers of YOLO11's own backbone that end strides 8, 16 and 32."""


class Yolo(nn.Module):
    """Gives the head's raw outputs, for the A anchors of all three strides.

    They are the logits of each box side's distance (N x 64 x A) and of the score (N x 1 x A) and,
    with `segment`, mask coefficients (N x 32 x A) and prototypes at stride 4. Boxes are decoded
    outside, where half precision cannot move them. The weights have ultralytics' own names.
    """

    def __init__(
        self,
        scale: Literal["n", "s", "m", "l", "x"] = "m",
        segment: bool = False,
        channel_attention: bool = False,
        spatial_attention: bool = False,
        backbone: str | None = None,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.segment = segment
        plan = YAML.load(ROOT / "cfg/models/11" / f"yolo11{'-seg' if segment else ''}.yaml")
        if scale not in plan["scales"]:
            raise BundleError(f"YOLO11 has no scale {scale!r}, only {', '.join(plan['scales'])}.")
        self.encoder: nn.Module | None = None
        if backbone:
            encoder: Any = timm.create_model(
                backbone, pretrained, features_only=True, in_chans=1, out_indices=(-3, -2, -1)
            )
            _graft(plan["backbone"], encoder.feature_info.channels())
            self.encoder = encoder
        elif pretrained:
            raise BundleError("YOLO11 has no ImageNet weights: name a backbone or a weights file.")
        self.model: Any = parse_model(plan | {"nc": 1, "scale": scale}, ch=3, verbose=False)[0]
        head = self.model[-1]
        head.stride = torch.tensor(STRIDES_PX, dtype=torch.float32, device="cpu")
        head.bias_init()
        initialize_weights(self.model)
        self.attention = nn.ModuleList(
            Hca(boxes[0].conv.in_channels, channel_attention, spatial_attention)
            for boxes in head.cv2
        )

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        first, *layers, head = self.model
        # Three equal channels let weights trained on colour pictures load unchanged.
        seen = [first(self.encoder(frames) if self.encoder else frames.expand(-1, 3, -1, -1))]
        for layer in layers:
            joins = isinstance(layer.f, list)
            seen.append(layer([seen[i] for i in layer.f] if joins else seen[layer.f]))
        features = [refine(seen[i]) for refine, i in zip(self.attention, head.f, strict=True)]
        raw = head.forward_head(features, **head.one2many)
        if self.segment:
            return raw["boxes"], raw["scores"], raw["mask_coefficient"], head.proto(features[0])
        return raw["boxes"], raw["scores"]

    @property
    def cam_layer(self) -> nn.Module:
        """The neck's stride 8 output, which the neck's two coarser outputs are made from."""
        return self.model[self.model[-1].f[0]]

    def lesion_evidence(self, outputs: tuple[Tensor, ...]) -> Tensor:
        return torch.sigmoid(outputs[1]).sum()


def _graft(layers: list[list[Any]], channels: list[int]) -> None:
    """Make the layers up to the last tap take an encoder's features, and keep their numbers."""
    widths = [layers[tap][3][0] for tap in _TAPS]
    layers[: _TAPS[-1]] = [[-1, 1, "nn.Identity", []] for _ in range(_TAPS[-1])]
    for level, tap in enumerate(_TAPS):
        layers[tap - 1] = [0, 1, "Index", [channels[level], level]]
        layers[tap] = [-1, 1, "Conv", [widths[level], 1, 1]]
