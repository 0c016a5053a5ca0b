"""Hand-built findings, and an engine that gives them, for tests of what surrounds the engine."""

from dataclasses import dataclass, replace

import numpy as np

from engine.arteries import artery_of
from engine.findings import Analysis, DiameterCurve, Lesion, Measurement, Observation


def pairs(xs, ys):
    return tuple(zip(xs.tolist(), ys.tolist(), strict=True))


def lesion_at(x, y, ds_percent=65.0, reference_px=12.0):
    """A level vessel, 60 px long, that is narrowest at (x, y)."""
    along = np.linspace(-30, 30, 61)
    diameter = reference_px * (1 - ds_percent / 100 * np.exp(-((along / 8) ** 2)))
    mld, reference_px = round(float(diameter.min()), 3), round(reference_px, 3)
    half = reference_px / 2
    measurement = Measurement(
        method="profile",
        mld_px=mld,
        reference_px=reference_px,
        length_px=28.0,
        mld_line=((x, y - mld / 2), (x, y + mld / 2)),
        lumen=pairs(x + along, y - diameter / 2) + pairs(x + along, y + diameter / 2)[::-1],
        curve=DiameterCurve(
            tuple(along + 30), tuple(diameter), (reference_px,) * 61, 30.0, (16.0, 44.0)
        ),
    )
    return Lesion(
        box=(x - 20, y - 14, x + 20, y + 14),
        score=0.875,
        region=((x - 14, y - half), (x + 14, y - half), (x + 14, y + half), (x - 14, y + half)),
        measurement=measurement,
        artery="LAD",
        segments=("7",),
        observations=(Observation(0, (x, y), ds_percent), Observation(1, (x, y), ds_percent - 4)),
        ds_spread=4.0,
    )


def unmeasured_at(x, y, reason="overlap"):
    return Lesion(
        box=(x - 10, y - 10, x + 10, y + 10),
        score=0.5,
        region=((x - 8, y - 4), (x + 8, y - 4), (x + 8, y + 4), (x - 8, y + 4)),
        reason=reason,
    )


@dataclass(frozen=True)
class FixedEngine:
    """Reports the same lesions in every run, two thirds of the way through."""

    lesions: tuple = ()

    def analyse(self, run, frame_index=None, box=None):
        key_index = 2 * len(run.frames) // 3 if frame_index is None else frame_index
        # A lesion's own `frame_index` counts back from the key frame.
        lesions = tuple(replace(x, frame_index=key_index - x.frame_index) for x in self.lesions)
        return Analysis("analysed", None, key_index, lesions, run.calibration, "fixed 1.0")


def sited(*segments, ds_percent=65.0, reference_px=12.0, x=50, y=40, **changes):
    """A measured lesion in one segment, in either of two, or at no known site."""
    lesion = lesion_at(x, y, ds_percent, reference_px)
    artery = artery_of(segments[0]) if segments else None
    return replace(lesion, **{"segments": segments, "artery": artery} | changes)
