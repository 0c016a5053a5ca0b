"""Segmenting the lumen in a crop."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from engine.findings.run import Frame
from engine.images import resize, standardise
from engine.inference.outputs import Network, sigmoid

_STRIDE_PX = 32
"""Twice what the network needs, because each new shape costs its runtime time and memory."""


@dataclass(frozen=True)
class LumenSegmenter:
    network: Network
    input_px: int | None

    def __call__(self, crop: Frame) -> NDArray[np.float32]:
        """How much of each of the crop's pixels is lumen, from 0 to 1."""
        rows, columns = crop.shape
        image = standardise(crop)
        if self.input_px:
            logits = self.network(resize(image, self.input_px, self.input_px)[None, None])
            return resize(sigmoid(logits["lumen"][0]), columns, rows)
        padded = cv2.copyMakeBorder(
            image, 0, -rows % _STRIDE_PX, 0, -columns % _STRIDE_PX, cv2.BORDER_REFLECT
        )
        logits = self.network(np.asarray(padded, np.float32)[None, None])
        return sigmoid(logits["lumen"][0, :rows, :columns])
