"""Hybrid Context-Aware Attention, as we interpret it.

The text that we had lacks the paper's equations and figures. It describes two parallel branches
between neck and head: one for global dependencies between channels (CCM), and one that splits the
channels into groups for spatial context at several scales (SSM). It compares them with the GC and
EMA modules, so ours follow those.
"""

from torch import Tensor, nn


class ChannelContext(nn.Module):
    """A global-context block (Cao et al., 2019): one learned offset for each channel."""

    def __init__(self, channels: int, reduction: int = 4) -> None:
        super().__init__()
        hidden = channels // reduction
        self.where = nn.Conv2d(channels, 1, 1)
        self.squeeze = nn.Sequential(nn.Linear(channels, hidden), nn.LayerNorm(hidden), nn.ReLU())
        self.offsets = nn.Linear(hidden, channels, bias=False)
        nn.init.zeros_(self.offsets.weight)

    def forward(self, x: Tensor) -> Tensor:
        attention = self.where(x).flatten(2).softmax(2)
        context = (attention @ x.flatten(2).transpose(1, 2)).squeeze(1)
        return self.offsets(self.squeeze(context))[:, :, None, None]


class SpatialScales(nn.Module):
    """Grouped multi-scale attention (after Ouyang et al., 2023): a map for each channel group.

    One path sees whole rows and columns, the other 3 x 3 places, and each one's channel means
    weigh the other's channels.
    """

    def __init__(self, channels: int, groups: int = 8) -> None:
        super().__init__()
        self.width = channels // groups
        self.strips = nn.Conv2d(self.width, self.width, 1)
        self.norm = nn.GroupNorm(self.width, self.width)
        self.local = nn.Conv2d(self.width, self.width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        groups = x.reshape(-1, self.width, *x.shape[2:])
        rows, columns = (self.strips(groups.mean(axis, keepdim=True)).sigmoid() for axis in (3, 2))
        wide, local = self.norm(groups * rows * columns), self.local(groups)
        logits = _weighed(wide, local) + _weighed(local, wide)
        return (groups * logits.sigmoid()).reshape(x.shape)


def _weighed(features: Tensor, by: Tensor) -> Tensor:
    return (features * by.mean((2, 3), keepdim=True).softmax(1)).sum(1, keepdim=True)


class Hca(nn.Module):
    """Adds both branches to their input. With neither, it is the identity."""

    def __init__(self, channels: int, channel: bool = True, spatial: bool = True) -> None:
        super().__init__()
        self.branches = nn.ModuleDict()
        if channel:
            self.branches["channel"] = ChannelContext(channels)
        if spatial:
            self.branches["spatial"] = SpatialScales(channels)

    def forward(self, x: Tensor) -> Tensor:
        return sum((branch(x) for branch in self.branches.values()), x)
