"""DeepLabv3+ at stride 8: the logit of how much of each pixel of a crop is lumen."""

from segmentation_models_pytorch import DeepLabV3Plus
from torch import Tensor, nn


class DeepLab(nn.Module):
    def __init__(self, encoder: str = "resnet101", pretrained: bool = False) -> None:
        super().__init__()
        self.model = DeepLabV3Plus(
            f"tu-{encoder}",
            encoder_weights=pretrained or None,
            encoder_output_stride=8,
            in_channels=1,
        )

    def forward(self, crops: Tensor) -> tuple[Tensor]:
        return (self.model(crops),)
