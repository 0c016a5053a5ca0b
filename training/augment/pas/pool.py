"""Training images, held on the device in every static variant, and batches drawn from them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from training.augment.pas import dynamic
from training.augment.pas.schemes import Scheme
from training.augment.pas.static import Grey


@dataclass(frozen=True)
class Drawn:
    images: Tensor
    """N x 1 x side x side, ready for a network."""
    sources: Tensor
    """Which of the pool's images they show: N of them, or four for each mosaic."""
    moves: Tensor

    def follow(self, labels: Tensor, side_px: int, mode: str = "bilinear") -> Tensor:
        """Put the sources' labels where their pixels went."""
        return _place(labels, self.moves, side_px, mode)


def _place(tiles: Tensor, moves: Tensor, side_px: int, mode: str = "bilinear") -> Tensor:
    whole = dynamic.mosaic(tiles) if len(tiles) > len(moves) else tiles
    return dynamic.resample(whole, moves, side_px, mode)


class Pool:
    """Images smaller than the side lie in its top left, as in the engine's letterbox."""

    def __init__(
        self, images: Sequence[Grey], side_px: int, scheme: Scheme, device: torch.device
    ) -> None:
        variants = scheme.variants()
        pixels = np.empty((len(images), len(variants), side_px, side_px), np.uint8)
        levels = np.empty((len(images), len(variants), 2), np.float32)
        seed = torch.initial_seed()

        def prepare(index: int) -> None:
            rng = np.random.default_rng([seed, index])
            rows, columns = images[index].shape
            for slot, variant in enumerate(variants):
                image = variant(images[index], rng)
                mean, spread = (x.item() for x in cv2.meanStdDev(image))
                pixels[index, slot] = round(mean)
                pixels[index, slot, :rows, :columns] = image
                levels[index, slot] = mean / 255, max(spread, 1) / 255

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(prepare, range(len(images))))
        self._scheme = scheme
        self._pixels = torch.from_numpy(pixels).to(device)
        self._levels = torch.from_numpy(levels).to(device)
        self._odds = torch.tensor(list(variants.values()), device=device)

    def draw(self, batch: int, progress: float) -> Drawn:
        scheme, device, side_px = self._scheme, self._pixels.device, self._pixels.shape[-1]
        count, moves = batch, dynamic.stay(batch, device)
        if scheme.tiles(progress):
            count, moves = 4 * batch, dynamic.mosaic_window(moves)
        sources = torch.randint(len(self._pixels), (count,), device=device)
        slots = torch.multinomial(self._odds, count, replacement=True)
        grey = scheme.shade(self._pixels[sources, slots][:, None] / 255)
        # Standardising by the levels after shading would undo the shading.
        mean, spread = self._levels[sources, slots][:, :, None, None].chunk(2, dim=1)
        moves = scheme.move(moves)
        return Drawn(scheme.occlude(_place((grey - mean) / spread, moves, side_px)), sources, moves)
