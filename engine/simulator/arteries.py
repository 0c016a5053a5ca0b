"""Arteries, their lesions, and the truth about those lesions."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from engine.findings import Box, Point
from engine.simulator.paths import Values, as_xy, distances, side, tangents
from engine.simulator.tubes import Tube, Warp

LesionShape = Literal["concentric", "eccentric", "tandem", "long"]
SHAPES: tuple[LesionShape, ...] = ("concentric", "eccentric", "tandem", "long")
LENGTH_IN_DIAMETERS = {
    "concentric": (1.8, 4.0),
    "eccentric": (1.8, 4.0),
    "tandem": (4.5, 7.0),
    "long": (5.0, 8.0),
}


@dataclass(frozen=True)
class TrueLesion:
    """Coordinates are (x, y), with (0, 0) at the top left corner of the first pixel."""

    mld_px: float
    reference_px: float
    """The healthy diameter at the place of the MLD."""
    length_px: float
    """From where the wall leaves its healthy course to where it rejoins it."""
    mld_point: Point
    region: Values
    """The outline of the diseased stretch at the healthy width."""
    centreline: Values
    """The whole artery's, as are the two arrays of diameters that go with it."""
    diameters_px: Values
    references_px: Values
    depth_ratio: float = 1.0
    """How much deeper along the rays than wide the lumen is at the MLD."""

    @property
    def ds_percent(self) -> float:
        return 100 * (1 - self.mld_px / self.reference_px)

    @property
    def area_stenosis_percent(self) -> float:
        return 100 * (1 - self.depth_ratio * (self.mld_px / self.reference_px) ** 2)

    @property
    def box(self) -> Box:
        (x0, y0), (x1, y1) = self.region.min(axis=0), self.region.max(axis=0)
        return float(x0), float(y0), float(x1), float(y1)


@dataclass(frozen=True)
class Artery:
    lumen: Tube
    healthy: Tube
    spans: tuple[tuple[int, int], ...] = ()
    """The first and last point of each lesion."""
    from_ostium_px: float = 0.0

    def warped(self, warp: Warp, scale: float) -> "Artery":
        lumen = self.lumen.warped(warp, scale)
        healthy = self.healthy.warped(warp, scale) if self.spans else lumen
        return replace(self, lumen=lumen, healthy=healthy)

    def truth(self, span: tuple[int, int]) -> TrueLesion:
        first, last = span
        lumen, healthy = self.lumen.part(first, last), self.healthy.part(first, last)
        narrowed = (lumen.radius_px < healthy.radius_px).any()
        at = int(lumen.radius_px.argmin()) if narrowed else (last - first) // 2
        return TrueLesion(
            mld_px=2 * float(lumen.radius_px[at]),
            reference_px=2 * float(healthy.radius_px[at]),
            length_px=float(distances(healthy.path)[-1]),
            mld_point=(float(lumen.path[at].real), float(lumen.path[at].imag)),
            region=as_xy(healthy.outline()),
            centreline=as_xy(self.lumen.path),
            diameters_px=2 * self.lumen.radius_px,
            references_px=2 * self.healthy.radius_px,
            depth_ratio=float(lumen.opacity[at] / (healthy.opacity[at] or 1)),
        )


def narrow(
    rng: Generator,
    artery: Artery,
    middle: int,
    length_px: float,
    shape: LesionShape,
    ds_percent: float,
    depth_ratio: float = 1.0,
) -> Artery:
    """The artery with a lesion around its point `middle`.

    The lumen at the MLD is `depth_ratio` times as deep along the rays as it is wide.
    """
    lumen, along = artery.lumen, distances(artery.healthy.path)
    position = 2 * (along - along[middle]) / length_px
    depth = _depth(rng, position, shape)
    loss_px = lumen.radius_px * depth * ds_percent / 100
    # At full eccentricity one wall stays where it was.
    eccentricity = {"concentric": 0.0, "eccentric": rng.uniform(0.6, 1)}.get(shape, rng.random())
    narrowed = replace(
        lumen,
        path=lumen.path + 1j * tangents(artery.healthy.path) * side(rng) * eccentricity * loss_px,
        radius_px=lumen.radius_px - loss_px,
        opacity=lumen.opacity * depth_ratio**depth,
    )
    first, last = np.flatnonzero(np.abs(position) <= 1)[[0, -1]]
    return replace(artery, lumen=narrowed, spans=(*artery.spans, (int(first), int(last))))


def _depth(rng: Generator, position: Values, shape: LesionShape) -> Values:
    """How deep the lesion is, from 0 outside positions -1 to 1 up to 1 at its worst."""

    def dip(start: float, worst: float, end: float) -> Values:
        return (1 - np.cos(np.pi * np.interp(position, [start, worst, end], [0, 1, 0]))) / 2

    if shape == "tandem":
        position = position * side(rng)
        depth = np.maximum(dip(-1, -0.45, 0.15), rng.uniform(0.55, 0.9) * dip(-0.15, 0.5, 1))
    elif shape == "long":
        worst = rng.uniform(-0.3, 0.3)
        depth = np.minimum(3 * dip(-1, 0, 1), 1) * (0.8 + 0.2 * dip(-0.8, worst, 0.8))
    else:
        depth = dip(-1, rng.uniform(-0.25, 0.25), 1)
    return depth / depth.max()
