"""Each paper's choice of augmentations, as a recipe's `augmentation` table."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from engine.inference.bundle import Strict
from training.augment.pas import dynamic
from training.augment.pas.static import STATIC, Variant, median_blur, original


class Pas(Strict):
    """ODySSeI's Pyramidal Augmentation Scheme. Each tier works on what the one before gives."""

    scheme: Literal["pas"] = "pas"
    static: bool = True
    dynamic: bool = True
    mosaic: bool = False
    mosaic_until: float = Field(default=0.8, ge=0, le=1)
    """The share of the run; the default leaves the last ten of fifty epochs without."""

    def variants(self) -> dict[Variant, float]:
        """The versions in which each frame is kept, and how often each is drawn."""
        return dict.fromkeys((original, *STATIC) if self.static else (original,), 1.0)

    def tiles(self, progress: float) -> bool:
        return self.mosaic and progress < self.mosaic_until

    def shade(self, grey: Tensor) -> Tensor:
        return dynamic.jiggle(grey, brightness=0.2, contrast=0.2) if self.dynamic else grey

    def move(self, moves: Tensor) -> Tensor:
        if not self.dynamic:
            return moves
        return dynamic.flip(dynamic.translate(dynamic.scale(moves, 0.5, 1.5), 0.1))

    def occlude(self, images: Tensor) -> Tensor:
        return dynamic.erase(images) if self.dynamic else images


class HcaScheme(Strict):
    """The augmentations of the YOLO11-seg with HCA paper."""

    scheme: Literal["hca"]

    def variants(self) -> dict[Variant, float]:
        return {original: 0.9, partial(median_blur, sides_px=(7,)): 0.1}

    def tiles(self, progress: float) -> bool:
        return False

    def shade(self, grey: Tensor) -> Tensor:
        return dynamic.jiggle(grey, brightness=0.4, contrast=0)

    def move(self, moves: Tensor) -> Tensor:
        moves = dynamic.scale(dynamic.rotate(dynamic.crop(moves, 0.8), 45), 0.5, 1.5)
        return dynamic.flip(dynamic.translate(moves, 0.3))

    def occlude(self, images: Tensor) -> Tensor:
        return images


Scheme = Annotated[Pas | HcaScheme, Field(discriminator="scheme")]
