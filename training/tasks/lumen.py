"""The lumen in crops: exact from the simulator, and as far as it can be trusted from labels."""

import math

import numpy as np
import torch
from pydantic import Field
from scipy.ndimage import binary_dilation
from torch import Tensor, nn
from torch.nn import functional as F

from engine.inference.bundle import Strict
from engine.inference.lumen import LumenSegmenter
from training import corpus
from training.augment.geometry import affine_grid, chance, uniform, warp
from training.augment.grey import standardise, vary_exposure
from training.corpus import GREY, LESION, SIDE_PX, VESSEL, Planes
from training.evaluation.masks import pixel_f1
from training.recipe import RecipeError
from training.tasks.task import Context, Validation, as_engine_network

_SPOTS = 32
_VALIDATION_CROP_PX = 96


class CropSource:
    """Crops centred near vessels. `simulated` in the stage's settings counts simulated frames."""

    def __init__(self, context: Context) -> None:
        self._context, self.device = context, context.device
        train = [x for x in context.dataset.train if x.has_vessels]
        self._val = [x for x in context.dataset.val if x.has_vessels]
        if not self._val:
            raise RecipeError("Training the lumen needs validation frames with vessel masks.")
        count = context.stage.settings.get("simulated", 3000)
        items = corpus.simulations(["coronary", "coronary", None], count, context.dataset.train)
        drawn = corpus.stack(context.folder / "lumen-simulated.npy", corpus.simulated_planes, items)
        rng = np.random.default_rng(0)
        # Half of a simulated frame's crops lie on its lesions.
        spots = [
            np.vstack([_spots(rng, x[LESION], x[VESSEL]), _spots(rng, x[VESSEL])]) for x in drawn
        ]
        planes = torch.from_numpy(drawn).to(self.device)[:, [GREY, VESSEL, VESSEL]]
        planes[:, 2] = 255
        if train:
            real = corpus.stack(context.folder / "lumen-real.npy", corpus.lumen_planes, train)
            spots += [np.vstack([_spots(rng, x[1]), _spots(rng, x[1])]) for x in real]
            planes = torch.cat([planes, torch.from_numpy(real).to(self.device)])
        self._planes = planes
        self._spots = torch.tensor(np.array(spots), dtype=torch.float32, device=self.device)
        shares = [0.65 / count] * count + [0.35 / max(1, len(train))] * len(train)
        self._shares = torch.tensor(shares, device=self.device)

    def draw(
        self, batch: int, side_px: int, field_px: tuple[float, float]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Crops that span `field_px` source pixels, their lumen, and each pixel's weight."""
        index = torch.multinomial(self._shares, batch, replacement=True)
        spot = self._spots[index, torch.randint(_SPOTS, (batch,), device=self.device)]
        span = uniform(spot, *map(math.log, field_px)).exp() / SIDE_PX
        centre = 2 * spot / SIDE_PX - 1 + span * 0.25 * torch.randn_like(spot)
        angle = uniform(index, 0, 2 * math.pi)
        # Interpolation smooths noise, so some crops keep the source's own pixels.
        exact = chance(index, 0.3) & (field_px[0] <= side_px <= field_px[1])
        angle = torch.where(exact, (angle / (math.pi / 2)).round() * (math.pi / 2), angle)
        span = torch.where(exact[:, None], side_px / SIDE_PX, span)
        centre = (centre * SIDE_PX / 2).round() * 2 / SIDE_PX
        grid = affine_grid(centre, span.expand(-1, 2), angle, chance(index, 0.5), side_px)
        crops, lumen, weight = (
            warp(self._planes[index].float(), grid, padding="reflection") / 255
        ).split(1, 1)
        return crops, lumen, weight

    def dice(self, network: nn.Module, input_px: int | None) -> float:
        """Near the labels, on a crop of each validation frame; branches are often unlabelled."""
        segment = LumenSegmenter(as_engine_network(network, self._context), input_px)
        rng, scores = np.random.default_rng(0), []
        for sample in self._val[:100]:
            grey, _, vessel, _ = corpus.real_planes(sample)
            corner = _spots(rng, vessel)[0] - _VALIDATION_CROP_PX / 2
            x, y = corner.clip(0, SIDE_PX - _VALIDATION_CROP_PX).astype(int)
            crop = np.s_[y : y + _VALIDATION_CROP_PX, x : x + _VALIDATION_CROP_PX]
            truth = vessel[crop] > 127
            near = binary_dilation(truth, iterations=5)
            scores.append(pixel_f1((segment(grey[crop] / np.float32(255)) > 0.5) & near, truth))
        return float(np.mean(scores))


def _spots(rng: np.random.Generator, *choices: Planes) -> np.ndarray:
    """Random points on the first of the maps that has any, or anywhere."""
    for plane in choices:
        rows, columns = np.nonzero(plane[::2, ::2] > 127)
        if len(rows):
            return 2.0 * np.stack([columns, rows], 1)[rng.integers(len(rows), size=_SPOTS // 2)]
    return rng.uniform(0, SIDE_PX, (_SPOTS // 2, 2))


class Settings(Strict):
    simulated: int = Field(default=3000, gt=0, lt=1_000_000)
    crop_px: int = Field(default=128, ge=32, multiple_of=32)


class LumenTask:
    def __init__(self, context: Context) -> None:
        self._settings = Settings.model_validate(context.stage.settings)
        self._source = CropSource(context)
        self._batch = context.stage.schedule.batch

    def loss(self, network: nn.Module, progress: float) -> Tensor:
        side_px = self._settings.crop_px
        crops, lumen, weight = self._source.draw(
            self._batch, side_px, (0.6 * side_px, 1.6 * side_px)
        )
        crops = torch.where(chance(crops, 0.75), vary_exposure(crops), crops)
        # Crops of other sizes and black borders change what standardising gives.
        crops = standardise(crops) * uniform(crops, -0.7, 0.3).exp() + uniform(crops, -0.4, 0.4)
        (logits,) = network(crops)
        # Thin lumens hold few pixels, and matter most.
        thin = (F.max_pool2d(lumen, 5, 1, 2) * (0.7 - F.avg_pool2d(lumen, 9, 1, 4))).clamp(min=0)
        return 5 * F.binary_cross_entropy_with_logits(logits, lumen, weight * (1 + 3 * thin))

    def validate(self, network: nn.Module) -> Validation:
        return Validation(self._source.dice(network, None))
