"""Round tubes, and the line integrals of X-rays through them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from engine.simulator.paths import Path, Values, tangents

Map = NDArray[np.float32]
Warp = Callable[[Path], Path]


@dataclass(frozen=True)
class Tube:
    path: Path
    radius_px: Values
    opacity: Values
    """Attenuation per pixel of depth; negative for the hollow of another tube."""
    joined: int = 0
    """How many of the first points lie in the parent vessel, where the two lumens are one."""

    def warped(self, warp: Warp, scale: float = 1.0) -> "Tube":
        return Tube(
            warp(self.path) * scale, self.radius_px * scale, self.opacity / scale, self.joined
        )

    def part(self, first: int, last: int) -> "Tube":
        span = slice(first, last + 1)
        return Tube(self.path[span], self.radius_px[span], self.opacity[span])

    def filled(self, share: float | Values) -> "Tube":
        return replace(self, opacity=self.opacity * share)

    def outline(self) -> Path:
        across = 1j * tangents(self.path) * self.radius_px
        return np.concatenate([self.path + across, (self.path - across)[::-1]])


def rod(path: Path, diameter_px: float, attenuation: float) -> Tube:
    """An even tube with the given attenuation through its middle."""
    even = np.ones(len(path))
    return Tube(path, even * diameter_px / 2, even * attenuation / diameter_px)


def project(tubes: Sequence[Tube], size: int) -> tuple[Map, Map]:
    """The tubes' attenuation, and the share of each pixel that they cover.

    Both are integrated in closed form over one pixel's width across the tube, so a lumen thinner
    than a pixel casts the right shadow along a row or column. On a diagonal the pixel grid aliases
    it: by about 4% from 1.4 px wide, 12% at 1 px and 30% at 0.4 px.
    """
    attenuation, cover = np.zeros((2, size * size), np.float32)
    if tubes:
        path = np.concatenate([tube.path for tube in tubes]).astype(np.complex64)
        tangent = np.concatenate([tangents(tube.path) for tube in tubes]).astype(np.complex64)
        radii = np.concatenate([tube.radius_px for tube in tubes]).astype(np.float32)
        opacity = np.concatenate([tube.opacity for tube in tubes]).astype(np.float32)
        joined = np.concatenate([np.arange(len(tube.path)) < tube.joined for tube in tubes])
        ends = np.cumsum([len(tube.path) for tube in tubes]) - 1
        starts = np.delete(np.arange(len(path)), ends)
        starts = starts[opacity[starts] != 0]
        point, x, y, share = _pixels_beside(path, tangent, radii, starts, size)

        def between(values: NDArray) -> NDArray:
            return values[point] + share * (values[point + 1] - values[point])

        radius = np.maximum(between(radii), 1e-3)
        offset = np.abs(x + 1j * y + np.complex64(0.5 + 0.5j) - between(path))
        near, far = (np.clip((offset + edge) / radius, -1, 1) for edge in (-0.5, 0.5))
        shadow = between(opacity) * radius**2 * (_disc_area(far) - _disc_area(near))
        pixel = y.astype(np.intp) * size + x.astype(np.intp)
        merges = joined[point]
        np.add.at(attenuation, pixel[~merges], shadow[~merges])
        np.maximum.at(attenuation, pixel[merges], shadow[merges])
        np.maximum.at(cover, pixel, np.minimum((far - near) * radius, 1))
    return attenuation.reshape(size, size), cover.reshape(size, size)


def _disc_area(x: Map) -> Map:
    """The area of the unit disc between its middle and the line at x."""
    return x * np.sqrt(1 - x * x) + np.arcsin(x)


def _pixels_beside(
    path: NDArray, tangent: NDArray, radii: Map, starts: NDArray[np.intp], size: int
) -> tuple[NDArray[np.intp], Map, Map, Map]:
    """Each pixel between the normals at two successive points: the first point, the pixel's
    column and row, and how far it lies from the one normal to the other."""
    middles = (path[starts] + path[starts + 1]) / 2
    widest = np.maximum(radii[starts], radii[starts + 1])
    reach = np.ceil(np.hypot(widest + 0.5, np.abs(path[starts] - middles)) + 0.5).astype(int)
    found = [(starts[:0], radii[:0], radii[:0], radii[:0])]
    for half in np.unique(reach):
        point, middle = starts[reach == half], middles[reach == half]
        window = np.arange(-half, half + 1, dtype=np.float32)
        x, y = (np.floor(axis)[:, None] + window for axis in (middle.real, middle.imag))
        past_first, past_second = (
            ((x + 0.5 - path[at].real[:, None]) * tangent[at].real[:, None])[:, None, :]
            + ((y + 0.5 - path[at].imag[:, None]) * tangent[at].imag[:, None])[:, :, None]
            for at in (point, point + 1)
        )
        hits = np.flatnonzero((past_first >= 0) & (past_second < 0))
        row, column = np.divmod(hits, len(window))
        which = row // len(window)
        first, second = past_first.ravel()[hits], past_second.ravel()[hits]
        found.append((point[which], x[which, column], y.ravel()[row], first / (first - second)))
    point, x, y, share = (np.concatenate(values) for values in zip(*found, strict=True))
    seen = (x >= 0) & (x < size) & (y >= 0) & (y < size)
    return point[seen], x[seen], y[seen], share[seen]
