"""Sub-pixel borders, from fitting a tube's shadow to the grey values of every section at once.

A section's log brightness is a sloping background less density times the blurred path length
through a round tube. Blur, edge enhancement and the expected density come from the healthy
sections. Where a lumen is wide enough to show its edges they decide its diameter; where it is
narrower than the blur, the depth of its shadow does.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from engine.measure import refusal
from engine.measure.curves import Values, quantile, ramp, smooth
from engine.measure.patch import Patch, rescale
from engine.measure.sections import ACROSS, PER_CALIBRE, Sections
from engine.measure.shadow import shadow

# Lengths here are in calibres.
ROUNDS = 6
BACKGROUND = 0.45
"""How much of the background beside each border takes part."""
DENSITY_SPREAD = 0.06
"""How far the log density of a lesion is expected to stray from that of the healthy ends."""
MASK_SPREAD = 0.06
"""How far a border is expected to lie from the mask's."""
HALO_WIDTH = 0.25
"""The blur of the halo that edge enhancement leaves beside a vessel."""
HALO_SPREAD = 0.05
LARGEST_STEP = np.array([0.08, 0.4, 0.4, np.inf, np.inf])


@dataclass(frozen=True)
class Fit:
    offset_px: Values
    diameter_px: Values
    error_px: Values
    """The standard error of each diameter, by the grey values alone."""
    misfit: Values
    """Each section's residual over the usual one."""
    density: Values
    """Over the density expected from the healthy ends."""
    blur_px: float
    contrast_to_noise: float


def fit_profiles(source: Patch, sections: Sections, healthy: Values) -> Fit:
    """`healthy` weighs the sections from which the imaging's properties are learned."""
    calibre = sections.calibre_px
    across = ACROSS.astype(np.float32)
    mask_offset = sections.offset_px / calibre
    mask_radius = np.maximum(sections.width_px / calibre / 2, 0.04)
    outside = np.abs(across - mask_offset[:, None]) - mask_radius[:, None]
    depth, usable = _profiles(source, sections)
    window = (usable * ramp(outside, 1.3 * BACKGROUND, 0.7 * BACKGROUND)).astype(np.float32) + 1e-4

    count = len(depth)
    offset, radius = mask_offset.copy(), mask_radius.copy()
    blur, halo = max(0.09, 0.8 / calibre), 0.0
    # Columns: the five parameters of each section, the two that all share, and the residual.
    terms = np.empty((count, 8, len(across)), np.float32)
    terms[:, 3], terms[:, 4] = 1, across
    density, background = _first_guess(depth, window, offset, radius, blur)
    usual = quantile(density, 0.5, healthy)
    if usual <= 1e-3:
        raise refusal.Unmeasurable(refusal.NO_VESSEL)
    density = np.clip(density, usual / 2, usual * 2)
    weights, diagonal = window, np.arange(5)
    for index in range(ROUNDS):
        distance = across - offset.astype(np.float32)[:, None]
        sharp = shadow(distance, radius, blur)
        lift = sharp - shadow(distance, radius, np.hypot(blur, HALO_WIDTH))
        tube = (sharp + np.float32(halo) * lift) * density.astype(np.float32)[:, None, None]
        residual = depth - tube[..., 0] - background[:, :1] - background[:, 1:] * across
        terms[:, 0], terms[:, 1], terms[:, 2] = -tube[..., 1], tube[..., 2], tube[..., 0]
        terms[:, 5], terms[:, 6] = tube[..., 3], lift[..., 0] * density[:, None]
        terms[:, 7] = residual
        squared = residual**2
        variance = (window * squared).sum(axis=1) / window.sum(axis=1)
        noise = max(quantile(variance, 0.5, healthy), (0.01 * usual) ** 2)
        if index:
            weights = window / (1 + squared / np.float32(9 * noise))
        # Neighbouring samples share their noise, so each counts for a part of one.
        normal = ((terms * weights[:, None]) @ terms.transpose(0, 2, 1)).astype(float) / (3 * noise)

        trust = healthy / np.maximum(variance / noise, 1)
        expected = smooth(np.log(density), 2.5 * PER_CALIBRE, trust + 1e-3)
        stiffness, pull = np.zeros((2, count, 5))
        stiffness[:, 0], pull[:, 0] = MASK_SPREAD**-2, mask_offset - offset
        stiffness[:, 1] = (radius / MASK_SPREAD) ** 2 + 0.1
        pull[:, 1] = (mask_radius - radius) / np.maximum(radius, mask_radius)
        stiffness[:, 2] = (DENSITY_SPREAD + 0.2 * healthy) ** -2
        pull[:, 2] = expected - np.log(density)
        stiffness[:, 3] = 1e-3
        stiffness[:, 4], pull[:, 4] = (0.15 * usual) ** -2, -background[:, 1]
        normal[:, diagonal, diagonal] += stiffness
        normal[:, :5, 7] += stiffness * pull

        inverse = np.linalg.inv(normal[:, :5, :5])
        solved = inverse @ normal[:, :5, 5:]
        reduced = np.tensordot(trust, normal[:, 5:7, 5:] - normal[:, 5:7, :5] @ solved, 1) / 4
        shared = np.linalg.solve(
            reduced[:, :2] + np.diag([4, HALO_SPREAD**-2]),
            reduced[:, 2] - [0, halo * HALO_SPREAD**-2],
        )
        shared = np.clip(shared, [-0.4, -halo], [0.4, 0.5])
        step = np.clip(solved[..., 2] - solved[..., :2] @ shared, -LARGEST_STEP, LARGEST_STEP)
        offset += step[:, 0]
        radius = np.clip(radius * np.exp(step[:, 1]), 0.01, 1.3)
        density = density * np.exp(step[:, 2])
        background += step[:, 3:]
        blur, halo = float(np.clip(blur * np.exp(shared[0]), 0.03, 0.5)), halo + shared[1]

    diameter = 2 * radius * calibre
    return Fit(
        offset * calibre,
        diameter,
        diameter * np.sqrt(inverse[:, 1, 1]),
        np.sqrt(variance / noise),
        density / np.exp(expected),
        blur * calibre,
        usual / np.sqrt(noise),
    )


def _profiles(source: Patch, sections: Sections) -> tuple[Values, Values]:
    """Sections by samples: the attenuation, and how far each sample can be used."""
    spacing = sections.calibre_px * (ACROSS[1] - ACROSS[0])
    if spacing > 1.2:
        # Sampling a finer image sparsely would throw most of its photons away.
        source = rescale(source, spacing / 1.2)
    grid = sections.grid
    grey = cv2.GaussianBlur(source.sample(grid), (1, 5), 0, sigmaY=0.7)
    near_foreign = cv2.dilate(sections.foreign.astype(np.float32), np.ones((3, 5), np.uint8))
    usable = source.holds(grid) * ramp(near_foreign, 0.5, 0.1)
    return -np.log(np.maximum(grey, 0) + np.float32(0.02)), usable


def _first_guess(
    depth: Values, window: Values, offset: Values, radius: Values, blur: float
) -> tuple[Values, Values]:
    """The density and the background that suit the mask's borders best."""
    tube = shadow(ACROSS - offset[:, None], radius, blur)[..., 0]
    terms = np.stack([tube, np.ones_like(tube), np.broadcast_to(ACROSS, tube.shape)], axis=1)
    weighted = terms * window[:, None]
    normal = weighted @ terms.transpose(0, 2, 1) + np.diag([1e-6, 1e-6, 1e-2])
    solved = np.linalg.solve(normal, weighted @ depth[..., None])[..., 0]
    return solved[:, 0], solved[:, 1:].astype(np.float32)
