"""A catheter's outer radius, from fitting a walled tube's shadow to its mean cross-section.

The lumen may hold anything from blood to pure contrast medium. What it holds, the wall's thickness,
the blur and the edge enhancement are all fitted, so that what they leave open shows in the error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from engine.measure.curves import Values

RADIUS, DEPTH, OFFSET, FILL, BORE, BLUR, HALO, HALO_WIDTH, CUT_OFF, GAMMA = range(10)
_FILLS = (0.2, 0.95)
"""The lumen's density over the wall's, which holds barium or bismuth: flushed, and filled."""
_PRIORS = {
    # Means and standard deviations. The first is counted from one of the two fills.
    FILL: (0.0, 0.2),
    # The inner diameter over the outer: 0.7 in diagnostic catheters, and up to 0.85 in guides.
    BORE: (0.75, 0.05),
    # The blur and the halo's width are logs of pixels in a frame 512 across.
    BLUR: (0.0, 0.5),
    HALO: (0.0, 0.4),
    HALO_WIDTH: (1.0, 0.3),
    # Compression and noise reduction cut off fine detail more sharply than a Gaussian blur does.
    # That flattens the shadow's top, which would pass for a narrower, emptier catheter.
    CUT_OFF: (0.0, 0.15),
    # The log of the grey scale's exponent.
    GAMMA: (-0.1, 0.3),
}
_HELD = list(_PRIORS)
_EXPECTED, _SPREAD = np.array(list(_PRIORS.values())).T
_GRAIN = 0.8
"""The distance over which samples share their noise."""
_ANATOMY, _ANATOMY_WIDTH = 4, 4
"""The variance of what lies behind the catheter over the noise's, and the width of its details."""
_LEAST_NOISE = 0.003
"""Of the shadow's depth. No catheter is more like the model than this."""


@dataclass(frozen=True)
class Wall:
    radius: float
    offset: float
    error: float
    """The radius's standard error, as a share of it."""
    misfit: float
    """What the model leaves unexplained, over what the noise would."""
    surprise: float
    """How many standard deviations its least usual trait lies from a catheter's."""


def fit_wall(across: Values, pieces: Values, radius: float) -> Wall:
    """`pieces` are the attenuation across successive lengths of the tube; `radius` is a guess."""
    ground = np.linalg.qr(np.vander(across, 2))[0]
    flatten = np.eye(len(across)) - ground @ ground.T
    seen = pieces.mean(axis=0) @ flatten
    depth = float(np.ptp(seen))
    whiten = _whitening(across, pieces, depth)
    shadow = _Shadow(across)

    def residuals(guesses: Values, fill: float) -> Values:
        unexplained = (
            shadow(guesses + fill * (np.arange(guesses.shape[1]) == FILL)) - seen
        ) @ whiten
        return np.hstack([unexplained, (guesses[:, _HELD] - _EXPECTED) / _SPREAD])

    def slopes(guess: Values, fill: float) -> Values:
        near = residuals(guess + 1e-5 * np.eye(len(guess) + 1, len(guess)), fill)
        return (near[:-1] - near[-1]).T / 1e-5

    fits = [
        least_squares(
            lambda guess, fill: residuals(guess[None], fill)[0],
            [np.log(radius), depth, 0, *_EXPECTED],
            slopes,
            method="lm",
            ftol=1e-4,
            max_nfev=30,
            args=(fill,),
        )
        for fill in _FILLS
    ]
    best = min(fits, key=lambda fit: fit.cost)
    gain = np.linalg.pinv(best.jac)[RADIUS]
    # Where a flushed and a filled catheter both fit, the truth may lie between them.
    odds = [np.exp(best.cost - fit.cost) for fit in fits]
    log_radii = np.array([fit.x[RADIUS] for fit in fits])
    log_radius = np.average(log_radii, weights=odds)
    doubt = np.average((log_radii - log_radius) ** 2, weights=odds)
    return Wall(
        radius=float(np.exp(log_radius)),
        offset=float(best.x[OFFSET]),
        error=float(np.sqrt(gain @ gain + doubt)),
        misfit=float(np.sqrt(np.mean(best.fun[: len(across)] ** 2))),
        surprise=float(np.abs(best.fun[len(across) :]).max()),
    )


def _whitening(across: Values, pieces: Values, depth: float) -> Values:
    """What makes the errors of the mean cross-section independent, and of unit spread."""
    gaps = (across[:, None] - across) ** 2
    grain = np.exp(-gaps / (2 * _GRAIN**2)) + 0.03 * np.eye(len(across))
    anatomy = _ANATOMY * np.exp(-gaps / (2 * _ANATOMY_WIDTH**2))
    level_and_slope = 1e4 * (1 + np.outer(across, across))
    whiten = np.linalg.inv(np.linalg.cholesky(grain + anatomy + level_and_slope)).T
    white = pieces @ whiten
    # A piece that is darker or further to one side is no noisier.
    shape = pieces.mean(axis=0)
    alike = np.linalg.qr((np.stack([shape, np.gradient(shape)]) @ whiten).T)[0]
    variance = (white - white @ alike @ alike.T).var(axis=0, ddof=1).mean() / len(pieces)
    return whiten / np.hypot(np.sqrt(variance), _LEAST_NOISE * depth)


class _Shadow:
    """The attenuation that a detector records, for each row of guesses."""

    def __init__(self, across: Values) -> None:
        self._step = across[1] - across[0]
        self._count = len(across)
        # Twice as fine, and twice as wide so that blur does not wrap around.
        self._edges = across[0] + (np.arange(4 * len(across) + 1) - 0.5) * self._step / 2
        frequency = np.fft.rfftfreq(4 * len(across), self._step / 2)
        self._squared = (2 * np.pi * frequency) ** 2
        # A pixel, which is two samples wide, averages what falls on it.
        self._pixel = np.sinc(2 * self._step * frequency)

    def __call__(self, guesses: Values) -> Values:
        guess = np.clip(guesses, -4, 4).T[..., None]
        radius = np.exp(guess[RADIUS])
        x = (self._edges - guess[OFFSET]) / radius
        bore = np.clip(guess[BORE], 0.3, 0.98)
        area = _disc_area(x) + (guess[FILL] - 1) * bore**2 * _disc_area(x / bore)
        path = np.diff(area) * radius / self._step
        fine, coarse = (self._squared * np.exp(2 * guess[x]) / 2 for x in (BLUR, HALO_WIDTH))
        blur = np.exp(-fine * np.maximum(1 + guess[CUT_OFF] * fine, 0.5))
        detector = self._pixel * blur * (1 + guess[HALO] * (1 - np.exp(-coarse)))
        gamma = np.exp(guess[GAMMA])
        passed = np.fft.rfft(np.exp(-guess[DEPTH] / gamma * path)) * detector
        return -gamma * np.log(np.maximum(np.fft.irfft(passed)[:, : 2 * self._count : 2], 1e-3))


def _disc_area(x: Values) -> Values:
    """The area of the unit disc between its middle and the line at x."""
    x = np.clip(x, -1, 1)
    return x * np.sqrt(1 - x * x) + np.arcsin(x)
