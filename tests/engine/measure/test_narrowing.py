import numpy as np
import pytest

from engine.measure.narrowing import Narrowing

SECTIONS = np.arange(200)


def dip(at, depth, width=8):
    return depth * np.exp(-0.5 * ((SECTIONS - at) / width) ** 2)


def test_a_lone_lesion_spans_all_that_loses_a_tenth_of_its_depth():
    narrowing = Narrowing(10 - dip(100, 6), np.full(200, 10.0), 100)
    assert narrowing.span == slice(83, 118)


def test_tandem_lesions_meet_where_the_vessel_is_widest_between_them():
    diameter, reference = 10 - dip(80, 5, 10) - dip(120, 5, 10), np.full(200, 10.0)
    one, other = (Narrowing(diameter, reference, n, (80, 120)).span for n in (80, 120))
    assert one.stop - 1 == other.start == 100


@pytest.mark.parametrize("seed", range(20))
def test_the_mld_is_the_least_diameter_of_its_lesion_in_a_tapering_vessel(seed):
    rng = np.random.default_rng(seed)
    reference = np.linspace(12, 5, 200)
    loss = dip(60, 0.3) + dip(110, rng.uniform(0.1, 0.25), 60) + rng.normal(0, 0.01, 200)
    diameter = reference * (1 - loss)
    narrowing = Narrowing(diameter, reference, int(diameter[:80].argmin()))
    assert diameter[narrowing.stretch(0.1)].min() < diameter[narrowing.throat]
    assert diameter[narrowing.span].min() == diameter[narrowing.throat]
    assert narrowing.span.stop - narrowing.throat > 8
