"""Smoothing and geometry of evenly sampled curves. A point is a complex number, x + iy."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating]
Points = NDArray[np.complexfloating]
Flags = NDArray[np.bool_]


def smooth(
    values: np.ndarray, sigma: float, weights: np.ndarray | None = None, degree: int = 0
) -> np.ndarray:
    """Local polynomial regression under a Gaussian window of `sigma` samples.

    Degree 1 keeps a trend up to the ends and degree 2 keeps the depth of a dip. Samples of no
    weight are bridged.
    """
    kernels = _moments(sigma, degree)
    reach = len(kernels[0]) // 2
    weights = np.ones(len(values)) if weights is None else weights + 1e-6
    weighted = weights * values
    s = [np.correlate(weights, kernel, "full")[reach:-reach] for kernel in kernels]
    t = [np.correlate(weighted, kernel, "full")[reach:-reach] for kernel in kernels[: degree + 1]]
    if degree == 0:
        return t[0] / s[0]
    # The small ridge keeps the polynomial flat where the samples lie on one side only.
    ridge = 1e-3 * s[0]
    s11 = s[2] + ridge
    if degree == 1:
        return (s11 * t[0] - s[1] * t[1]) / (s[0] * s11 - s[1] * s[1])
    s22 = s[4] + ridge
    c0, c1, c2 = s11 * s22 - s[3] ** 2, s[2] * s[3] - s[1] * s22, s[1] * s[3] - s11 * s[2]
    return (c0 * t[0] + c1 * t[1] + c2 * t[2]) / (c0 * s[0] + c1 * s[1] + c2 * s[2])


@lru_cache(maxsize=64)
def _moments(sigma: float, degree: int) -> tuple[Values, ...]:
    reach = int(3.5 * sigma) + 1
    offsets = np.arange(-reach, reach + 1) / sigma
    return tuple(np.exp(-0.5 * offsets**2) * offsets ** np.arange(2 * degree + 1)[:, None])


def running_median(values: Values, reach: int) -> Values:
    """Of every other sample within `reach`, which is even, mirrored at the ends."""
    last = len(values) - 1
    index = np.abs(np.arange(last + 1)[:, None] + np.arange(-reach, reach + 1, 2))
    windows = values.take(last - np.abs(last - index), mode="clip")
    return np.sort(windows, axis=1)[:, reach // 2]


def median(values: Values) -> float:
    """NumPy's own takes ten times as long for a short curve."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def quantile(values: Values, share: float, weights: np.ndarray) -> float:
    order = np.argsort(values)
    total = np.cumsum(weights[order] + 1e-9)
    return float(np.interp(share * total[-1], total, values[order]))


def ramp(values: np.ndarray, zero_at: float, one_at: float) -> Values:
    """A soft threshold: hard ones would let a turned or resampled image jump to another result."""
    return np.minimum(np.maximum((values - zero_at) / (one_at - zero_at), 0), 1)


def arc_length(points: Points) -> Values:
    return np.concatenate([[0], np.cumsum(np.abs(np.diff(points)))])


def resample(points: Points, step: float) -> Points:
    """Points `step` apart, placed alike from either end."""
    along = arc_length(points)
    wanted = np.arange(along[-1] % step / 2, along[-1] + 1e-9, step)
    return np.interp(wanted, along, points)


def normals(points: Points) -> Points:
    ahead = np.concatenate([points[1:], points[-1:]])
    tangents = ahead - np.concatenate([points[:1], points[:-1]])
    return 1j * tangents / (np.abs(tangents) + 1e-12)


def run_around(flags: Flags, index: int) -> slice:
    """The unbroken run of true flags that holds `index`, which itself counts as true."""
    breaks = np.flatnonzero(~flags)
    before, after = breaks[breaks < index], breaks[breaks > index]
    return slice(before[-1] + 1 if len(before) else 0, after[0] if len(after) else len(flags))


def runs_of(flags: Flags) -> list[slice]:
    """Every unbroken run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [slice(start, stop) for start, stop in edges.tolist()]
