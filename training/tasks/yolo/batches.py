"""Augmented frames with their lesions, labelled the way ultralytics' losses take them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor

from engine.images import letterbox, resize
from engine.inference.proposers.yolo import PROTOTYPE_STRIDE_PX
from training.augment.pas.pool import Pool
from training.augment.pas.schemes import Scheme
from training.augment.pas.static import Grey
from training.data import Sample
from training.data.raster import rasterise

_MIN_SIDE_PX = 4
"""A sliver of a lesion that the edge of the image leaves is no target."""


class Batches:
    def __init__(
        self, samples: Sequence[Sample], side_px: int, scheme: Scheme, device: torch.device
    ) -> None:
        with ThreadPoolExecutor(8) as threads:
            images, maps = zip(*threads.map(lambda x: _read(x, side_px), samples), strict=True)
        self._pool = Pool(images, side_px, scheme, device)
        self._most = max(1, *(int(numbers.max()) for numbers in maps))
        self._maps = torch.from_numpy(np.stack(maps)[:, None]).to(device)

    def draw(self, batch: int, progress: float) -> tuple[Tensor, dict[str, Tensor]]:
        drawn = self._pool.draw(batch, progress)
        side_px, tiles = drawn.images.shape[-1], len(drawn.sources) // batch
        maps = self._maps[drawn.sources].float()
        # The tiles of a mosaic must not share lesion numbers.
        tile = torch.arange(len(maps), device=maps.device) % tiles
        maps += (maps > 0) * (tile * self._most)[:, None, None, None]
        fine, coarse = (
            drawn.follow(maps, side, "nearest")[:, 0].long()
            for side in (side_px, side_px // PROTOTYPE_STRIDE_PX)
        )
        (x0, x1), (y0, y1) = (_extents(x, tiles * self._most) for x in (fine, fine.mT))
        kept = (x1 - x0 >= _MIN_SIDE_PX) & (y1 - y0 >= _MIN_SIDE_PX)
        kept[:, 0] = False
        image, number = kept.nonzero(as_tuple=True)
        boxes = torch.stack([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0], dim=2) / side_px
        renumbered = (kept.cumsum(1) * kept).gather(1, coarse.flatten(1))
        return drawn.images, {
            "batch_idx": image,
            "cls": torch.zeros_like(image),
            "bboxes": boxes[image, number],
            "masks": renumbered.reshape(coarse.shape),
        }


def _extents(maps: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """For each map and each number up to `most`, its first column and the one after its last."""
    side_px = maps.shape[-1]
    absent = maps.new_ones(len(maps), 1 + most, side_px, dtype=torch.bool).scatter_(1, maps, False)
    columns = torch.arange(side_px, device=maps.device).expand_as(absent)
    return columns.masked_fill(absent, side_px).amin(2), columns.masked_fill(absent, -1).amax(2) + 1


def _read(sample: Sample, side_px: int) -> tuple[Grey, Grey]:
    """The frame at the size that the engine gives it, and a map of its lesions' numbers."""
    frame = sample.read()
    view = letterbox(frame, side_px)
    masks = [
        rasterise([polygon * view.scale for polygon in lesion], (side_px, side_px))
        for lesion in sample.lesions or ()
    ]
    numbers = np.zeros((side_px, side_px), np.uint8)
    # Where lesions overlap, the smaller one stays whole.
    for number, mask in enumerate(sorted(masks, key=np.count_nonzero, reverse=True), 1):
        numbers[mask] = number
    return np.asarray(cv2.convertScaleAbs(resize(frame, *view.size), alpha=255), np.uint8), numbers
