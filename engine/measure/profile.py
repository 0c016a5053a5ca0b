"""Sub-pixel borders, from fitting a tube's shadow to the grey values of every section at once.

A section's log brightness is a sloping background less density times the blurred path length
through a round tube. The imaging's blur, edge enhancement and grey scale, and the density to
expect, are learned from the healthy sections. Where a lumen is wide enough to show its edges they
decide its diameter; where it is narrower than the blur, the depth of its shadow does.

Lengths are in calibres unless their names say otherwise.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from engine.measure.curves import Values, quantile, ramp, smooth
from engine.measure.patch import Patch, rescale
from engine.measure.refusal import Unmeasurable
from engine.measure.sections import ACROSS, PER_CALIBRE, Sections
from engine.measure.shadow import shadow

ROUNDS = 4
BACKGROUND = 0.45
"""How much of the background beside each border takes part."""
SHARED_NOISE = 3.0
"""Neighbouring samples share their noise: this many count as one."""

DARKEST_CORE = 0.4
"""A vessel darker than this share of its background is taken to have had its black level cut off,
as a window or auto-contrast does. The logarithm would sharpen its shadow, and so narrow it."""

ALONG_BLUR = 0.7
"""In sections: each is averaged with its neighbours before the fit."""

# Priors, as standard deviations.
MASK_SPREAD = 0.1
"""Of the borders around the mask's."""
DENSITY_SPREAD = 0.12
"""Of a lesion's log density around that of the healthy ends."""
IMAGING_SPREAD = np.array([0.5, 0.2, 0.3])
"""Of the log blur, the edge enhancement and the bend of the grey scale."""

HALO_WIDTH = 0.25
"""Edge enhancement adds the difference between the image and a blur of about this width."""
_HALO = np.exp(-0.5 * ((ACROSS[:, None] - ACROSS) / HALO_WIDTH) ** 2)
UNSHARP = (np.eye(len(ACROSS)) - _HALO / _HALO.sum(axis=1).max()).astype(np.float32)

LARGEST_STEP = np.array([0.08, 0.4, 0.4, np.inf, np.inf])


@dataclass(frozen=True)
class Fit:
    offset_px: Values
    diameter_px: Values
    error_px: Values
    """The standard error of each diameter."""
    density: Values
    """The attenuation per unit of depth, in a unit of this fit's own."""
    misfit: Values
    """Each section's residual over the usual one."""
    steepness: Values
    """How much the background changes within a calibre, over the healthy vessel's contrast."""
    blur_along: float
    """How far the diameters are blurred along the vessel, in sections."""
    contrast_to_noise: float


@dataclass
class _Model:
    offset: Values
    radius: Values
    density: Values
    background: Values
    """Sections by level and slope."""
    blur: float
    halo: float = 0.0
    bend: float = 0.0

    def terms(self, depth: Values) -> Values:
        """Nine by sections by samples: the derivatives by each parameter, then the residual.

        The first five parameters are a section's own, and the next three are shared by all.
        """
        across = ACROSS.astype(np.float32)
        distance = across - self.offset.astype(np.float32)[:, None]
        tube = shadow(distance, self.radius, self.density, self.blur)
        terms = np.empty((9, *depth.shape), np.float32)
        terms[7] = tube[0] ** 2
        # The detector blurs brightness, not its logarithm, which eats into a dark vessel's edges.
        value = tube[0] + self.bend * terms[7] - (0.6 - self.bend) * (self.blur * tube[1]) ** 2
        terms[6] = value @ UNSHARP
        tube *= 1 + 2 * self.bend * tube[0]
        tube += (tube.reshape(-1, len(across)) @ (self.halo * UNSHARP)).reshape(tube.shape)
        terms[0], terms[1], terms[2], terms[5] = -tube[1], tube[2], tube[0], tube[3]
        terms[3], terms[4] = 1, across
        level, slope = self.background.T.astype(np.float32)[..., None]
        terms[8] = depth - value - self.halo * terms[6] - level - slope * across
        return terms

    def move(self, own: Values, shared: Values) -> None:
        own = np.minimum(np.maximum(own, -LARGEST_STEP), LARGEST_STEP)
        self.offset = self.offset + own[:, 0]
        self.radius = np.minimum(np.maximum(self.radius * np.exp(own[:, 1]), 0.01), 1.3)
        self.density = self.density * np.exp(own[:, 2])
        self.background = self.background + own[:, 3:]
        self.blur = min(max(self.blur * float(np.exp(shared[0])), 0.03), 0.5)
        self.halo += float(shared[1])
        self.bend += float(shared[2])


def fit_profiles(source: Patch, sections: Sections, healthy: Values) -> Fit:
    """Gauss-Newton from the mask's borders; `healthy` weighs the sections to learn from."""
    calibre = sections.calibre_px
    mask_offset = sections.offset_px / calibre
    mask_radius = np.maximum(sections.width_px / calibre / 2, 0.04)
    outside = np.abs(ACROSS - mask_offset[:, None]) - mask_radius[:, None]
    depth, usable = _profiles(source, sections)
    window = (usable * ramp(outside, 1.3 * BACKGROUND, 0.7 * BACKGROUND)).astype(np.float32) + 1e-4

    first_blur = max(0.07, 0.9 / calibre)
    model, usual = _first_guess(depth, window, mask_offset, mask_radius, first_blur, healthy)
    stiffness, pull = np.zeros((2, len(depth), 5))
    stiffness[:] = MASK_SPREAD**-2, 0, 0, 1e-3, (0.15 * usual) ** -2
    stiffness[:, 2] = (DENSITY_SPREAD + 0.2 * healthy) ** -2
    weights, diagonal = window, np.arange(5)
    for index in range(ROUNDS):
        terms = model.terms(depth)
        squared = terms[8] ** 2
        variance = (window * squared).sum(axis=1) / window.sum(axis=1)
        noise = max(quantile(variance, 0.5, healthy), (0.01 * usual) ** 2)
        if index:
            weights = window / (1 + squared / np.float32(9 * noise))
        normal = (terms[:8] * weights).transpose(1, 0, 2) @ terms.transpose(1, 2, 0)
        normal = normal.astype(float) / (SHARED_NOISE * noise)

        trust = healthy / np.maximum(variance / noise, 1)
        expected = smooth(np.log(model.density), 2.5 * PER_CALIBRE, trust + 1e-3)
        stiffness[:, 1] = (model.radius / MASK_SPREAD) ** 2 + 0.1
        pull[:, 0] = mask_offset - model.offset
        pull[:, 1] = (mask_radius - model.radius) / np.maximum(model.radius, mask_radius)
        pull[:, 2] = expected - np.log(model.density)
        pull[:, 4] = -model.background[:, 1]
        normal[:, diagonal, diagonal] += stiffness
        normal[:, :5, 8] += stiffness * pull

        # Each section's own parameters are eliminated, leaving three equations for the imaging.
        covariance = np.linalg.inv(normal[:, :5, :5])
        solved = covariance @ normal[:, :5, 5:]
        remaining = normal[:, 5:, 5:] - normal[:, 5:, :5] @ solved
        reduced = (trust / 4 @ remaining.reshape(-1, 12)).reshape(3, 4)
        strayed = np.array([np.log(model.blur / first_blur), model.halo, model.bend])
        shared = np.linalg.solve(
            reduced[:, :3] + np.diag(IMAGING_SPREAD**-2.0),
            reduced[:, 3] - strayed / IMAGING_SPREAD**2,
        )
        # A grey scale free to flatten the vessel's middle would pass for edge enhancement.
        least = [-0.4, -model.halo, -0.05 / usual - model.bend]
        shared = np.clip(shared, least, [0.4, 0.5, 0.3])
        model.move(solved[..., 3] - solved[..., :3] @ shared, shared)

    diameter = 2 * model.radius * calibre
    contrast = quantile(terms[2].max(axis=1), 0.5, healthy)
    level, slope = model.background.T
    return Fit(
        offset_px=model.offset * calibre,
        diameter_px=diameter,
        error_px=diameter * np.sqrt(covariance[:, 1, 1]),
        density=model.density,
        misfit=np.sqrt(variance / noise),
        steepness=np.hypot(np.gradient(smooth(level, 1.5)) * PER_CALIBRE, slope) / contrast,
        blur_along=float(np.hypot(model.blur * PER_CALIBRE, ALONG_BLUR)),
        contrast_to_noise=contrast / np.sqrt(noise),
    )


def _profiles(source: Patch, sections: Sections) -> tuple[Values, Values]:
    """Sections by samples: the attenuation, and how far each sample can be used."""
    spacing = sections.calibre_px * (ACROSS[1] - ACROSS[0])
    if spacing > 1.2:
        # Sampling a finer image sparsely would throw most of its photons away.
        source = rescale(source, spacing / 1.2)
    grid = sections.grid
    grey = cv2.GaussianBlur(source.sample(grid), (1, 5), 0, sigmaY=ALONG_BLUR)
    near_foreign = cv2.dilate(sections.foreign.astype(np.float32), np.ones((3, 5), np.uint8))
    usable = source.holds(grid) * ramp(near_foreign, 0.5, 0.1)
    core, ground = np.quantile(grey, [0.03, 0.8])
    floor = max(0.02, (DARKEST_CORE * ground - core) / (1 - DARKEST_CORE))
    return -np.log(np.maximum(grey, 0) + np.float32(floor)), usable


def _first_guess(
    depth: Values, window: Values, offset: Values, radius: Values, blur: float, healthy: Values
) -> tuple[_Model, float]:
    """The densities and backgrounds that suit the mask's borders best, and the usual density."""
    tube = shadow(ACROSS - offset[:, None], radius, np.ones(len(depth)), blur)[0]
    terms = np.stack([tube, np.ones_like(tube), np.broadcast_to(ACROSS, tube.shape)], axis=1)
    weighted = terms * window[:, None]
    normal = weighted @ terms.transpose(0, 2, 1) + np.diag([1e-6, 1e-6, 1e-2])
    solved = np.linalg.solve(normal, weighted @ depth[..., None])[..., 0]
    usual = quantile(solved[:, 0], 0.5, healthy)
    if usual <= 1e-3:
        raise Unmeasurable("no vessel")
    density = np.clip(solved[:, 0], usual / 2, usual * 2)
    return _Model(offset, radius, density, solved[:, 1:], blur), usual
