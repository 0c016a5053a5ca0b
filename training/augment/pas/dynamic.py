"""Random changes of a batch of N x 1 x side x side images, made on the device at every step.

A move is N x 3 x 3. It takes a point of the output to the point of the source that it shows, in
coordinates that run from -1 to 1 across an image.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from training.augment.geometry import chance, uniform, warp


def stay(count: int, device: torch.device) -> Tensor:
    return torch.eye(3, device=device).repeat(count, 1, 1)


def scale(moves: Tensor, low: float, high: float) -> Tensor:
    step = stay(len(moves), moves.device)
    step[:, :2] /= uniform(moves, low, high)
    return moves @ step


def translate(moves: Tensor, share: float) -> Tensor:
    """Shift by up to this share of the side."""
    step = stay(len(moves), moves.device)
    step[:, :2, 2].uniform_(-2 * share, 2 * share)
    return moves @ step


def flip(moves: Tensor) -> Tensor:
    """Mirror half of the images, left to right."""
    step = stay(len(moves), moves.device)
    step[:, :1, :1] = torch.where(chance(moves, 0.5), -1.0, 1.0)
    return moves @ step


def rotate(moves: Tensor, degrees: float) -> Tensor:
    angle = uniform(moves, -degrees, degrees).flatten().deg2rad()
    step = stay(len(moves), moves.device)
    step[:, 0, 0] = step[:, 1, 1] = angle.cos()
    step[:, 0, 1], step[:, 1, 0] = -angle.sin(), angle.sin()
    return moves @ step


def crop(moves: Tensor, share: float) -> Tensor:
    """In half of the images, enlarge a window with this share of the side to the whole."""
    cropped = scale(translate(moves, (1 - share) / 2), 1 / share, 1 / share)
    return torch.where(chance(moves, 0.5), cropped, moves)


def resample(images: Tensor, moves: Tensor, side_px: int, mode: str = "bilinear") -> Tensor:
    """What lies outside the source is zero."""
    grid = F.affine_grid(moves[:, :2], [len(images), 1, side_px, side_px], align_corners=False)
    return warp(images, grid, mode)


def jiggle(grey: Tensor, brightness: float, contrast: float) -> Tensor:
    """Colour jiggle, of which grey images from 0 to 1 have only these two parts."""
    grey = grey * uniform(grey, 1 - brightness, 1 + brightness)
    mean = grey.mean((2, 3), keepdim=True)
    return (mean + (grey - mean) * uniform(grey, 1 - contrast, 1 + contrast)).clamp(0, 1)


def erase(images: Tensor) -> Tensor:
    """Set a rectangle with 10% to 30% of each side to zero, in half of the images."""
    places = torch.linspace(0, 1, images.shape[-1], device=images.device)
    sides = images.new_empty(len(images), 2, 1).uniform_(0.1, 0.3)
    starts = torch.rand_like(sides) * (1 - sides)
    rows, columns = ((places >= starts) & (places < starts + sides)).unbind(1)
    rows = rows & chance(rows, 0.5)
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0)


def mosaic(images: Tensor) -> Tensor:
    """Lay each four images out as one of twice the side."""
    side_px = images.shape[-1]
    tiles = images.reshape(-1, 2, 2, side_px, side_px)
    return tiles.transpose(2, 3).reshape(-1, 1, 2 * side_px, 2 * side_px)


def mosaic_window(moves: Tensor) -> Tensor:
    """Look at a mosaic at its tiles' own scale, with the point where they meet anywhere in view."""
    return translate(scale(moves, 2, 2), 0.5)
