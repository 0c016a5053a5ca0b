"""The survey's naming branch alone, from features that the rest of it gives once.

That is far quicker than training the whole, and leaves the lesions as they were.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from engine.inference.bundle import Strict
from engine.inference.networks.dense import Dense
from training import corpus
from training.augment.geometry import affine_grid, bent, uniform, warp
from training.augment.grey import standardise, vary_exposure
from training.corpus import GREY, SEGMENT, SIDE_PX, Planes
from training.data import Sample
from training.precision import MixedPrecision
from training.recipe import RecipeError
from training.tasks.survey import segment_loss
from training.tasks.task import Context, Validation

_STRIDES = (32, 16, 8)
_DROPPED = 0.25
"""The share of channels that is hidden. Features of frames that the survey has learned are surer
than those of new ones."""


class Settings(Strict):
    views: int = Field(default=3, gt=0)
    """Of each real frame: shifted, turned a little, and never mirrored."""
    simulated: int = Field(default=1000, gt=0, lt=1_000_000)
    simulated_share: float = Field(default=0.3, ge=0, le=1)


class NamesTask:
    def __init__(self, context: Context) -> None:
        self._context = context
        settings = Settings.model_validate(context.stage.settings)
        if not context.stage.network.arguments.get("naming"):
            raise RecipeError("The names task needs a network with naming = true.")
        self._survey = cast(Dense, context.trained(context.stage.start)).to(context.device)
        real = self._planes("train", context.dataset.train)
        self._seen = [self._features(f"view{n}", real, n) for n in range(settings.views)]
        trees = corpus.named_trees(context.folder, settings.simulated)
        self._seen.append(self._features("trees", trees, settings.views))
        self._val = self._features("val", self._planes("val", context.dataset.val), None)
        of_a_view = (1 - settings.simulated_share) / settings.views
        self._shares = torch.tensor([*settings.views * [of_a_view], settings.simulated_share])

    def loss(self, network: nn.Module, progress: float) -> Tensor:
        kinds = torch.multinomial(self._shares, self._context.stage.schedule.batch, True)
        rows = [self._seen[n][torch.randint(len(self._seen[n]), ())] for n in kinds.tolist()]
        return segment_loss(*self._name(network, np.stack(rows), _DROPPED))

    def validate(self, network: nn.Module) -> Validation:
        """The share of labelled cells that get the right segment."""
        is_right = []
        for first in range(0, len(self._val), 8):
            logits, segments = self._name(network, self._val[first : first + 8], 0)
            is_right.append((1 + logits[:, 1:].argmax(1) == segments)[segments > 0])
        thresholds = self._context.stage.network.thresholds
        return Validation(torch.cat(is_right).float().mean().item(), thresholds)

    def _name(self, network: nn.Module, rows: np.ndarray, dropped: float) -> tuple[Tensor, Tensor]:
        survey = cast(Dense, cast(MixedPrecision, network).network)
        *features, segments = (
            torch.from_numpy(rows[name].copy()).to(self._context.device).float().permute(0, 3, 1, 2)
            for name in rows.dtype.names or ()
        )
        features = [F.dropout2d(x, dropped) for x in features]
        logits = survey.segments(features[-1]) + cast(nn.Module, survey.naming)(*features)
        return logits, segments[:, 0].long()

    def _planes(self, split: str, samples: Sequence[Sample]) -> Planes:
        if not (named := [x for x in samples if x.has_segments]):
            raise RecipeError(f"The names task needs {split} frames whose segments are named.")
        return corpus.stack(self._context.folder / f"names-{split}.npy", corpus.real_planes, named)

    def _features(self, name: str, planes: Planes, seed: int | None) -> np.ndarray:
        """A record for each frame, with its labels last. Without a seed, frames stay as given."""

        @torch.no_grad()
        def make() -> np.ndarray:
            torch.manual_seed(seed or 0)
            records = []
            for frame in planes:
                grey, segments = _view(torch.tensor(frame[None]).to(self._context.device), seed)
                grey = standardise(grey).contiguous(memory_format=torch.channels_last)
                maps = (*self._survey.features(grey)[: len(_STRIDES)], segments)
                records.append(tuple(x[0].permute(1, 2, 0).half().cpu().numpy() for x in maps))
            return np.array(records, [(str(n), x.dtype, x.shape) for n, x in enumerate(records[0])])

        start = self._context.stage.start
        return corpus.cached(self._context.folder / f"{start}-{name}-{len(planes)}.npy", make)


def _view(planes: Tensor, seed: int | None) -> tuple[Tensor, Tensor]:
    grey, segments = planes[:, GREY, None] / 255, planes[:, SEGMENT, None].float()
    if seed is None:
        return grey, segments[..., 4::8, 4::8]
    one, pair = grey[:, 0, 0, 0], grey[:, 0, 0, :2]
    centre, span = 0.12 * torch.randn_like(pair), uniform(pair, -0.25, 0.25).exp().expand(1, 2)
    grid = bent(affine_grid(centre, span, uniform(one, -0.3, 0.3), one < 0, SIDE_PX), 0.04)
    grey = vary_exposure(warp(grey, grid, padding="border"))
    return grey, warp(segments, grid[:, 4::8, 4::8], "nearest")
