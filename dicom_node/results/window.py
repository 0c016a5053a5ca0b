"""From grey values to the 8 bits that a screen shows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from engine.findings.run import Frame


@dataclass(frozen=True)
class Window:
    black: float
    white: float

    @classmethod
    def around(cls, frame: Frame, margin: float = 0.06) -> Self:
        """The frame's own range, widened on each side by this share of it."""
        step = max(min(frame.shape) // 96, 1)
        black, white = np.percentile(frame[::step, ::step], (0.1, 99.8)).tolist()
        spare = max(margin * (white - black), 0.01)
        return cls(max(black - spare, 0), min(white + spare, 1))

    def show(self, frame: Frame, hidden: NDArray[np.bool_] | None) -> NDArray[np.uint8]:
        """With shutters black, as viewers show them."""
        gain = np.float32(255 / (self.white - self.black))
        spread = (frame - np.float32(self.black)) * gain + np.float32(0.5)
        grey = np.clip(spread, 0, 255).astype(np.uint8)
        if hidden is not None:
            grey[hidden] = 0
        return grey


def display_grey(frame: Frame, hidden: NDArray[np.bool_] | None) -> NDArray[np.uint8]:
    return Window.around(frame).show(frame, hidden)
