"""ultralytics' losses, with its default weights: 7.5 CIoU, 0.5 class, 1.5 DFL and 7.5 mask."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from engine.inference.networks.offline import (
    VarifocalLoss,
    crop_mask,
    v8DetectionLoss,
    v8SegmentationLoss,
)
from engine.inference.networks.yolo import Yolo
from engine.inference.proposers.yolo import STRIDES_PX


class BatchedMaskLoss(v8SegmentationLoss):
    """The same value as its parent, which waits for the GPU several times for each image."""

    def calculate_segmentation_loss(
        self,
        fg_mask: Tensor,
        masks: Tensor,
        target_gt_idx: Tensor,
        target_bboxes: Tensor,
        batch_idx: Tensor,
        proto: Tensor,
        pred_masks: Tensor,
        imgsz: Tensor,
    ) -> Tensor:
        counts, anchors = fg_mask.float().topk(int(fg_mask.sum(1).max()), dim=1)
        chosen = torch.arange(len(anchors), device=anchors.device)[:, None], anchors
        logits = torch.einsum("bkc,bcyx->bkyx", pred_masks[chosen], proto)
        wanted = masks[:, None] == target_gt_idx[chosen][..., None, None] + 1
        errors = F.binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")
        boxes = target_bboxes[chosen].flatten(0, 1) * (proto.shape[-1] / imgsz[0])
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1).clamp(min=1e-6)
        inside = crop_mask(errors.flatten(0, 1), boxes).sum((1, 2))
        return (inside * counts.flatten() / areas).sum() / counts.sum()


def _varifocal(logits: Tensor, targets: Tensor) -> Tensor:
    """Summed over the anchors, like the cross-entropy that it stands in for."""
    return VarifocalLoss()(logits, targets, (targets > 0).float()) * logits.shape[1]


class YoloLoss:
    def __init__(self, network: Yolo, varifocal: bool) -> None:
        weights = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5, overlap_mask=True)
        model: Any = SimpleNamespace(
            model=network.model, parameters=network.parameters, args=weights
        )
        self._loss = (BatchedMaskLoss if network.segment else v8DetectionLoss)(model)
        if varifocal:
            self._loss.bce = _varifocal  # type: ignore[assignment]

    def __call__(
        self, outputs: tuple[Tensor, ...], labels: dict[str, Tensor], side_px: int
    ) -> Tensor:
        names = ("boxes", "scores", "mask_coefficient", "proto")
        named: Any = dict(zip(names, outputs, strict=False))
        # It reads nothing from the features but their sizes.
        sizes = [outputs[0].new_empty(0, 0, side_px // x, side_px // x) for x in STRIDES_PX]
        return self._loss(named | {"feats": sizes}, labels)[0].sum()
