"""ODySSeI's second network learns the lumen, from a fixed set of crops under its augmentation.

The cross-entropy's weights say how far each pixel's label can be trusted. They favour no class,
which would widen or narrow every lumen.
"""

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn
from torch.nn import functional as F

from engine.inference.bundle import Strict
from training.augment.pas.pool import Pool
from training.augment.pas.schemes import Pas
from training.recipe import RecipeError
from training.tasks.lumen import CropSource
from training.tasks.task import Context, Validation

_FIELD_PX = (64, 192)
_CHUNK = 64


class Settings(Strict):
    simulated: int = Field(3000, gt=0, lt=1_000_000)
    crops: int = Field(4096, gt=0)
    """The size of the fixed set, before the static tier makes it eight times as large."""
    augmentation: Pas = Pas()

    @field_validator("augmentation")
    @classmethod
    def _without_mosaic(cls, augmentation: Pas) -> Pas:
        if augmentation.mosaic:
            raise ValueError("mosaic is for the detector only")
        return augmentation


class CropsTask:
    def __init__(self, context: Context) -> None:
        settings = Settings.model_validate(context.stage.settings)
        if not context.stage.network.input_px:
            raise RecipeError("The crops task needs an input_px.")
        self._side_px, self._batch = context.stage.network.input_px, context.stage.schedule.batch
        self._source = CropSource(context)
        chunks = [
            torch.cat(self._source.draw(len(chunk), self._side_px, _FIELD_PX), dim=1)
            .mul(255)
            .round()
            .byte()
            for chunk in torch.arange(settings.crops).split(_CHUNK)
        ]
        planes = torch.cat(chunks)
        crops = list(planes[:, 0].cpu().numpy())
        self._pool = Pool(crops, self._side_px, settings.augmentation, context.device)
        self._labels = planes[:, 1:]

    def loss(self, network: nn.Module, progress: float) -> Tensor:
        drawn = self._pool.draw(self._batch, progress)
        lumen, weight = drawn.follow(self._labels[drawn.sources] / 255, self._side_px).split(1, 1)
        return dice_and_bce(network(drawn.images)[0], lumen, weight)

    def validate(self, network: nn.Module) -> Validation:
        return Validation(self._source.dice(network, self._side_px))


def dice_and_bce(logits: Tensor, lumen: Tensor, weight: Tensor) -> Tensor:
    """Soft Dice (Milletari et al., 2016) over the batch, plus cross-entropy, both by `weight`."""
    found = logits.sigmoid()
    both, either = (weight * found * lumen).sum(), (weight * (found**2 + lumen**2)).sum()
    errors = F.binary_cross_entropy_with_logits(logits, lumen, weight, reduction="sum")
    return 1 - (2 * both + 1) / (either + 1) + errors / weight.sum().clamp(min=1)
