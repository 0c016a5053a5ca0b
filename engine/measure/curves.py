"""Smoothing and geometry of evenly sampled curves. A point is a complex number, x + iy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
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
    count = len(values)
    weights = np.ones(count) if weights is None else weights + 1e-6
    reach = int(3.5 * sigma) + 1
    offsets = np.arange(-reach, reach + 1) / sigma
    window = np.exp(-0.5 * offsets**2)

    def moment(of: np.ndarray, power: int) -> np.ndarray:
        return np.convolve(of, window * offsets**power)[reach : reach + count]

    weighted = weights * values
    s0, t0 = moment(weights, 0), moment(weighted, 0)
    if degree == 0:
        return t0 / s0
    # The small ridge keeps the polynomial flat where the samples lie on one side only.
    s1, s2, t1 = moment(weights, 1), moment(weights, 2), moment(weighted, 1)
    ridge = 1e-3 * s0
    s11 = s2 + ridge
    if degree == 1:
        return (s11 * t0 - s1 * t1) / (s0 * s11 - s1 * s1)
    s3, s22, t2 = moment(weights, 3), moment(weights, 4) + ridge, moment(weighted, 2)
    c0, c1, c2 = s11 * s22 - s3 * s3, s2 * s3 - s1 * s22, s1 * s3 - s11 * s2
    return (c0 * t0 + c1 * t1 + c2 * t2) / (c0 * s0 + c1 * s1 + c2 * s2)


def running_median(values: Values, reach: int) -> Values:
    windows = sliding_window_view(np.pad(values, reach, mode="reflect"), 2 * reach + 1)
    return np.partition(windows, reach, axis=1)[:, reach]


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
    tangents = np.gradient(points)
    return 1j * tangents / (np.abs(tangents) + 1e-12)


def run_around(flags: Flags, index: int) -> slice:
    """The unbroken run of true flags that holds `index`, which itself counts as true."""
    breaks = np.flatnonzero(~flags)
    before, after = breaks[breaks < index], breaks[breaks > index]
    return slice(before[-1] + 1 if len(before) else 0, after[0] if len(after) else len(flags))
