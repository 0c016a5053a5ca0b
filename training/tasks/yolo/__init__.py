"""YOLO11 and YOLO11-seg learn lesions, from the frames in which someone looked for them."""

import numpy as np
import torch
from torch import Tensor, nn

from engine.images import letterbox
from engine.inference.bundle import Strict
from engine.inference.networks.yolo import Yolo
from engine.inference.outputs import named
from training.augment.pas.schemes import Pas, Scheme
from training.recipe import RecipeError
from training.tasks.task import Context, Validation
from training.tasks.thresholds import Seen
from training.tasks.yolo.batches import Batches
from training.tasks.yolo.losses import YoloLoss
from training.tasks.yolo.scores import box_fitness, mask_f1


class Settings(Strict):
    augmentation: Scheme = Pas(mosaic=True)
    varifocal: bool = False
    """Score with the VariFocal loss in place of cross-entropy."""


class YoloTask:
    def __init__(self, context: Context) -> None:
        spec, dataset = context.stage.network, context.dataset
        self._settings = Settings.model_validate(context.stage.settings)
        self._segments = spec.arguments.get("segment", False)
        if spec.architecture != "yolo" or not spec.input_px:
            raise RecipeError('The yolo task needs architecture = "yolo" and an input_px.')
        train, self._val = (
            [x for x in split if x.has_lesions and not (self._segments and x.boxes_only)]
            for split in (dataset.train, dataset.val)
        )
        if not train or not self._val:
            labels = "outlined" if self._segments else "labelled"
            raise RecipeError(f"YOLO needs training and validation frames with {labels} lesions.")
        self._side_px, self._batch = spec.input_px, context.stage.schedule.batch
        self._device = context.device
        self._batches = Batches(train, self._side_px, self._settings.augmentation, context.device)
        self._loss: YoloLoss | None = None

    def loss(self, network: nn.Module, progress: float) -> Tensor:
        if not self._loss:
            yolo = next(module for module in network.modules() if isinstance(module, Yolo))
            self._loss = YoloLoss(yolo, self._settings.varifocal)
        frames, labels = self._batches.draw(self._batch, progress)
        return self._loss(network(frames), labels, self._side_px)

    def validate(self, network: nn.Module) -> Validation:
        return (mask_f1 if self._segments else box_fitness)(self._see(network))

    def _see(self, network: nn.Module) -> Seen:
        # Every pass has a training batch's shape, because cuDNN tunes itself anew for each shape.
        frames = np.zeros((self._batch, 1, self._side_px, self._side_px), np.float32)
        for start in range(0, len(self._val), self._batch):
            samples = self._val[start : start + self._batch]
            views = [letterbox(sample.read(), self._side_px) for sample in samples]
            frames[: len(views)] = [view.batch[0] for view in views]
            outputs = [x.cpu().numpy() for x in network(torch.from_numpy(frames).to(self._device))]
            for index, (sample, view) in enumerate(zip(samples, views, strict=True)):
                yield sample, view, named("yolo", outputs, index)
