"""Our own two networks: the survey of a whole frame, and the lumen of a crop."""

from itertools import pairwise

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from engine.arteries import SEGMENTS
from engine.inference.content import CONTENTS
from engine.inference.outputs import LESION


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Merge(nn.Module):
    """One step up a decoder: add the coarser features to the encoder's, then convolve."""

    def __init__(self, coarse: int, skip: int, width: int, depth: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse, width, 1, bias=False)
        self.skip = conv(skip, width, 1)
        self.convs = nn.Sequential(*(conv(width, width) for _ in range(depth)))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.convs(F.interpolate(self.coarse(coarse), scale_factor=2.0) + self.skip(skip))


class Attention(nn.Module):
    """Lets every place see the whole frame: an artery's name and rank depend on the whole tree."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.position = nn.Conv2d(width, width, 5, padding=2, groups=width)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = (x + self.position(x)).flatten(2).transpose(1, 2)
        q, k, v = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        tokens = tokens + self.out(mixed)
        return (tokens + self.mlp(tokens)).transpose(1, 2).reshape(x.shape)


class Naming(nn.Module):
    """Corrects the segments' logits by where things lie in a frame that is the right way round.

    The rest of the survey learns from mirrored and cropped frames, which lose that.
    """

    def __init__(self, c32: int, c16: int, c8: int, widths: tuple[int, ...] = (96, 48, 32)) -> None:
        super().__init__()
        w32, w16, w8 = widths
        self.down = conv(c16, w32, 1)
        self.place = conv(c32 + 2, w32, 1)
        self.context = nn.Sequential(Attention(w32), Attention(w32))
        self.to16 = Merge(w32, c16, w16, 1)
        self.to8 = Merge(w16, c8, w8, 0)
        self.logits = nn.Conv2d(w8, 1 + len(SEGMENTS), 1)
        for parameter in self.logits.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x32: Tensor, x16: Tensor, x8: Tensor) -> Tensor:
        ones = torch.ones_like(x32[:, :1])
        places = [4 * ones.cumsum(axis) / ones.shape[axis] - 2 for axis in (2, 3)]
        x = self.place(torch.cat([x32, *places], 1)) + F.avg_pool2d(self.down(x16), 2)
        return self.logits(self.to8(self.to16(self.context(x), x16), x8).relu())


class Dense(nn.Module):
    """A timm encoder, attention over its coarsest features, and a decoder down to stride 4.

    Gives logits: lesion and labelled vessel at stride 2, background and the SYNTAX segments at
    stride 8, and one for each of `CONTENTS`.
    """

    def __init__(
        self,
        encoder: str,
        widths: tuple[int, int, int, int] = (160, 96, 64, 32),
        attention_layers: int = 2,
        drop_path: float = 0.0,
        naming: bool = False,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            encoder, pretrained, features_only=True, in_chans=1, drop_path_rate=drop_path
        )
        c4, c8, c16, c32 = self.encoder.feature_info.channels()[-4:]  # type: ignore[operator,union-attr]
        w32, w16, w8, w4 = widths
        self.context = nn.Sequential(
            conv(c32, w32, 1), *(Attention(w32) for _ in range(attention_layers))
        )
        self.to16 = Merge(w32, c16, w16, 2)
        self.to8 = Merge(w16, c8, w8, 2)
        self.to4 = Merge(w8, c4, w4, 2)
        self.masks = nn.Sequential(nn.Conv2d(w4, 2 * 4, 1), nn.PixelShuffle(2))
        self.segments = nn.Conv2d(w8, 1 + len(SEGMENTS), 1)
        self.naming = Naming(w32, c16, w8) if naming else None
        self.content = nn.Linear(w32, len(CONTENTS))
        nn.init.constant_(self.masks[0].bias, -4.0)  # type: ignore[arg-type]

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        context, f16, x8, f4 = self.features(frames)
        segments = self.segments(x8)
        # It has a task of its own, and would misread the frames that the others train on.
        if self.naming and not self.training:
            segments = segments + self.naming(context, f16, x8)
        return self.masks(self.to4(x8, f4)), segments, self.content(context.mean((2, 3)))

    def features(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """At strides 32, 16, 8 and 4."""
        f4, f8, f16, f32 = self.encoder(frames)[-4:]
        context = self.context(f32)
        return context, f16, self.to8(self.to16(context, f16), f8), f4

    @property
    def cam_layer(self) -> nn.Module:
        return self.to8

    def lesion_evidence(self, outputs: tuple[Tensor, ...]) -> Tensor:
        masks, _, _ = outputs
        return torch.sigmoid(masks[:, LESION]).sum()


class Lumen(nn.Module):
    """A small U-Net for crops of any size: the logit of how much of each pixel is lumen."""

    def __init__(self, widths: tuple[int, ...] = (32, 48, 80, 112)) -> None:
        super().__init__()
        self.stem = conv(1, 16)
        self.down = nn.ModuleList(
            nn.Sequential(conv(a, b, stride=2), *(conv(b, b) for _ in range(min(level, 2))))
            for level, (a, b) in enumerate(pairwise((16, *widths)))
        )
        self.up = nn.ModuleList(Merge(a, b, b, 1) for a, b in pairwise(widths[::-1]))
        self.coarse = nn.Sequential(nn.Conv2d(widths[0], 4, 3, padding=1), nn.PixelShuffle(2))
        self.fine = nn.Conv2d(16, 1, 1)

    def forward(self, crops: Tensor) -> tuple[Tensor]:
        x = stem = self.stem(crops)
        skips = []
        for down in self.down:
            skips.append(x := down(x))
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            x = up(x, skip)
        return (self.coarse(x) + self.fine(stem),)
