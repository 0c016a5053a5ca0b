"""The survey network: lesions, labelled vessels, their segments, and what a frame shows."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from engine.images import letterbox
from engine.inference.bundle import Strict
from training.augment.geometry import affine_grid, bent, chance, uniform, warp
from training.augment.grey import collimate, standardise, vary_exposure
from training.corpus import GREY, SEGMENT, SIDE_PX
from training.data.sample import evenly
from training.recipe import RecipeError
from training.tasks.survey_frames import survey_frames
from training.tasks.task import Context, Validation, as_engine_network
from training.tasks.thresholds import best_by_pixel_f1

_MASK_THRESHOLDS = (0.3, 0.4, 0.5)
_SCORE_THRESHOLDS = (0.4, 0.45, 0.5, 0.55, 0.6, 0.7)
_MIN_AREA_PX = 80


class Settings(Strict):
    window_px: int = Field(default=SIDE_PX, ge=64, le=SIDE_PX, multiple_of=32)
    """Smaller than the frame, it gives crops near the labels: quicker, with less context."""
    simulated: int = Field(default=3000, ge=8, lt=1_000_000)
    shares: tuple[float, float, float] = (0.6, 0.28, 0.12)
    """Of each batch: frames with lesion labels, other real frames, and simulated frames."""
    boxed_share: float = Field(default=0.6, ge=0)
    """Frames with boxes for labels are drawn this often, on the scale of `shares`."""
    named_share: float = Field(default=0, ge=0)
    """And simulated trees whose segments are named."""
    validation_frames: int | None = Field(default=None, gt=0)
    """Validate on at most so many, which a large set of video frames needs on the CPU."""
    teachers: list[str] = Field(default_factory=list)
    """Earlier stages, or "base", whose mean prediction fills in the labels that a frame lacks."""
    teacher_share: float = Field(default=0.3, ge=0, le=1)
    """How much of that prediction is also mixed into real lesion labels."""


class SurveyTask:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._settings = settings = Settings.model_validate(context.stage.settings)
        if context.stage.network.input_px != SIDE_PX:
            raise RecipeError(f"A survey network's input_px must be {SIDE_PX}.")
        labelled = [x for x in context.dataset.val if x.has_lesions]
        outlined = [x for x in labelled if not x.boxes_only]
        # Outlines judge better than boxes do, but frames without a lesion cannot judge alone.
        judges = outlined if any(x.lesions for x in outlined) else labelled
        judges = evenly(judges, settings.validation_frames)
        self._val = [(x, letterbox(x.read(), SIDE_PX)) for x in judges]
        # On normal frames alone, the best thresholds would be those that find nothing.
        if not any(x.lesions for x in judges):
            raise RecipeError(
                "Training the survey needs a validation frame that has a lesion. "
                "Label more patients, or move some to the val split."
            )
        self._frames = survey_frames(
            context,
            settings.simulated,
            settings.shares,
            settings.boxed_share,
            settings.named_share,
            settings.teachers,
            settings.teacher_share,
        )

    def loss(self, network: nn.Module, progress: float) -> Tensor:
        frames, window_px = self._frames, self._settings.window_px
        index = torch.multinomial(frames.share, self._context.stage.schedule.batch, True)
        planes = frames.planes[index].float()
        grid = self._grid(index)
        grey = warp(planes[:, GREY, None], grid, padding="border") / 255
        targets = warp(planes[:, GREY + 1 : SEGMENT], grid) / 255
        segments = warp(planes[:, SEGMENT, None], grid[:, 4::8, 4::8], "nearest")[:, 0].long()

        devices = frames.devices[torch.randint_like(index, len(frames.devices))] / 255
        devices = devices[..., :window_px, :window_px]
        grey = torch.where(chance(grey, 0.15), grey * devices, grey)
        grey, clear = collimate(torch.where(chance(grey, 0.85), vary_exposure(grey), grey), 0.2)
        targets = F.avg_pool2d(targets * clear, 2)
        masks, segment_logits, content = network(standardise(grey))

        known = frames.known[index]
        mask_losses = _mask_losses(masks, targets, known[:, :2])
        name_loss = segment_loss(segment_logits, segments, known[:, 2, None, None])
        content_loss = F.cross_entropy(content, frames.content[index], label_smoothing=0.02)
        return mask_losses[0] + 0.4 * mask_losses[1] + 0.25 * name_loss + 0.3 * content_loss

    def _grid(self, index: Tensor) -> Tensor:
        window_px = self._settings.window_px
        part = window_px / SIDE_PX
        middle = self._frames.middle[index]
        zoom = uniform(middle, -0.35, 0.25).exp() * (1 + 0.05 * torch.randn_like(middle))
        span = part * zoom
        centre = middle * (1 - span).clamp(min=0) + 0.1 * torch.randn_like(middle)
        angle = uniform(index, -1, 1) * torch.where(chance(index, 0.12), math.pi, 0.45)
        return bent(affine_grid(centre, span, angle, chance(index, 0.5), window_px), 0.04 * part)

    def validate(self, network: nn.Module) -> Validation:
        """Pixel F1, mean over frames, at the thresholds that give the most."""
        run = as_engine_network(network, self._context)
        seen = ((sample, view, run(view.batch)) for sample, view in self._val)
        return best_by_pixel_f1("dense", seen, _MASK_THRESHOLDS, _SCORE_THRESHOLDS, _MIN_AREA_PX)


def segment_loss(logits: Tensor, segments: Tensor, known: Tensor | float = 1) -> Tensor:
    # Nearly all cells are background, which naming a lesion never asks about.
    weight = known * torch.where(segments > 0, 1, 0.03)
    by_cell = F.cross_entropy(logits, segments, reduction="none")
    return (by_cell * weight).sum() / (weight.sum() + 1)


def _mask_losses(logits: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    """For each channel: cross-entropy, and Dice frame by frame, as the score is."""
    entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean((2, 3))
    predicted = logits.sigmoid()
    # This form of Dice is least at the target also when the target is a teacher's soft map.
    dice = (predicted - targets).square().sum((2, 3)) / (
        (predicted.square() + targets.square()).sum((2, 3)) + 30
    )
    return ((10 * entropy + dice) * known).sum(0) / (known.sum(0) + 1e-3)
