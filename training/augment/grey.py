"""What differs between cath labs: window, contrast, sharpness, noise, and the field's shape.

Frames are N x 1 x H x W, from 0 to 1.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from training.augment.geometry import chance, uniform


def standardise(frames: Tensor) -> Tensor:
    """`engine.images.standardise`, for a batch."""
    spread, mean = torch.std_mean(frames, (2, 3), correction=0, keepdim=True)
    return (frames - mean) / (spread + 1e-6)


def blur(frames: Tensor, sigma_px: Tensor, radius_px: int = 4) -> Tensor:
    """A Gaussian blur with a width of its own for each frame."""
    offsets = torch.arange(-radius_px, radius_px + 1, device=frames.device)
    kernel = torch.softmax(-0.5 * (offsets / sigma_px.view(-1, 1).clamp(min=0.05)) ** 2, 1)
    planes = F.pad(frames.transpose(0, 1), [radius_px] * 4, "replicate")
    planes = F.conv2d(planes, kernel[:, None, None, :], groups=len(frames))
    return F.conv2d(planes, kernel[:, None, :, None], groups=len(frames)).transpose(0, 1)


def vary_exposure(frames: Tensor) -> Tensor:
    size = frames.shape[2:]
    backdrop = F.interpolate(F.avg_pool2d(frames, 32), size, mode="bilinear")
    frames = backdrop + (frames - backdrop) * uniform(frames, -0.4, 0.4).exp()
    shading = torch.randn(len(frames), 1, 4, 4, device=frames.device) * uniform(frames, 0, 0.12)
    frames = frames * F.interpolate(shading.exp(), size, mode="bilinear")
    frames = frames.clamp(1e-3, 1) ** uniform(frames, -0.45, 0.45).exp()

    softer = blur(frames, uniform(frames, 0.5, 1.6))
    frames = frames + (frames - softer) * uniform(frames, -1, 1.5) * chance(frames, 0.5)
    grain = blur(torch.randn_like(frames), uniform(frames, 0.2, 0.9), 2)
    level = 0.035 * uniform(frames, 0, 1) ** 2 * chance(frames, 0.7)
    return (frames + standardise(grain) * level).clamp(0, 1)


def collimate(frames: Tensor, probability: float) -> tuple[Tensor, Tensor]:
    """Cover some frames' edges with blades or a round field. Also gives what stays in view."""
    x = torch.linspace(-1, 1, frames.shape[3], device=frames.device)
    y = x[:, None]
    blades = torch.minimum(
        torch.minimum(x - uniform(frames, -1.2, -0.6), uniform(frames, 0.6, 1.2) - x),
        torch.minimum(y - uniform(frames, -1.2, -0.6), uniform(frames, 0.6, 1.2) - y),
    )
    circle = uniform(frames, 0.9, 1.25) - torch.hypot(x, y)
    inside = torch.where(chance(frames, 0.4), circle, blades)
    clear = torch.sigmoid(inside / uniform(frames, 0.001, 0.012))
    clear = torch.where(chance(frames, probability), clear, 1)
    shade = torch.where(
        chance(frames, 0.6), uniform(frames, 0, 0.1), frames.mean((2, 3), keepdim=True)
    )
    return torch.lerp(shade, frames, clear), clear
