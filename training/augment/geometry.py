"""Batched affine warps."""

import torch
from torch import Tensor
from torch.nn import functional as F


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One value for each item of a batch, shaped to broadcast over it."""
    shape = (len(like),) + (1,) * (like.ndim - 1)
    return low + (high - low) * torch.rand(shape, device=like.device)


def chance(like: Tensor, probability: float) -> Tensor:
    return uniform(like, 0, 1) < probability


def affine_grid(centre: Tensor, span: Tensor, angle: Tensor, flip: Tensor, side_px: int) -> Tensor:
    """Where a square window samples its source, which runs from -1 to 1.

    `centre` and `span` (half the window's width and height) are N x 2; `angle` and `flip` are N.
    """
    cos, sin = angle.cos(), angle.sin()
    width, height = span[:, 0] * torch.where(flip, -1, 1), span[:, 1]
    rows = [cos * width, -sin * height, centre[:, 0], sin * width, cos * height, centre[:, 1]]
    theta = torch.stack(rows, 1).view(-1, 2, 3)
    return F.affine_grid(theta, [len(theta), 1, side_px, side_px], align_corners=False)


def warp(planes: Tensor, grid: Tensor, mode: str = "bilinear", padding: str = "zeros") -> Tensor:
    return F.grid_sample(planes, grid, mode, padding, align_corners=False)


def bent(grid: Tensor, strength: float) -> Tensor:
    """Add a smooth random displacement, with this standard deviation, to a grid."""
    knots = torch.randn(len(grid), 2, 5, 5, device=grid.device) * uniform(grid, 0, strength)
    field = F.interpolate(knots, 32, mode="bicubic")
    return grid + F.interpolate(field, grid.shape[1:3], mode="bilinear").permute(0, 2, 3, 1)
