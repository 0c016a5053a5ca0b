"""Naming the artery and the SYNTAX segment that a place lies on, and the arteries in view."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from engine.arteries import PARENTS, SEGMENTS, Artery, artery_of
from engine.images import MAP_PX
from engine.inference.survey import Survey
from engine.measure.curves import Points, Values

_SURE_OF_ARTERY = 0.8
_SURE_OF_SEGMENT = 0.9
_SURE_OF_PAIR = 0.8
"""Shares of the vote, chosen on ARCADE's syntax validation frames."""
_SEEN_CELLS: dict[Artery, float] = {"left main": 4, "LAD": 20, "circumflex": 20, "RCA": 20}
"""Of 64 x 64. Twenty are about 30 mm of a main vessel."""

_ARTERIES: tuple[Artery, ...] = get_args(Artery)
_MEMBERS = np.array([[artery_of(name) == artery for name in SEGMENTS] for artery in _ARTERIES])


def votes_at(survey: Survey, places: Points) -> Values:
    """Each segment's votes from some places on the maps. They count as far as they are on one."""
    chances = survey.segments
    cells = (places + 0.5 + 0.5j) * len(chances) / MAP_PX
    rows, columns = (x.astype(int).clip(0, len(chances) - 1) for x in (cells.imag, cells.real))
    return chances[rows, columns].mean(axis=0)


def name_site(votes: Values) -> tuple[Artery | None, tuple[str, ...]]:
    """The artery where sure, and the segment where sure, or else the two that it lies between."""
    shares = votes / max(votes.sum(), 1e-9)
    totals = _MEMBERS @ shares
    artery = _ARTERIES[totals.argmax()] if totals.max() >= _SURE_OF_ARTERY else None
    first, second = np.argsort(-shares)[:2]
    if shares[first] >= _SURE_OF_SEGMENT:
        return artery, (SEGMENTS[first],)
    if shares[first] + shares[second] < _SURE_OF_PAIR:
        return artery, ()
    one, other = SEGMENTS[min(first, second)], SEGMENTS[max(first, second)]
    # "Mid RCA or mid LAD" would tell a reader nothing.
    related = artery_of(one) == artery_of(other) or PARENTS[one] in (other, PARENTS[other])
    return artery, (one, other) if related or PARENTS[other] == one else ()


def arteries_in_view(surveys: Sequence[Survey]) -> tuple[Artery, ...]:
    def cells(survey: Survey) -> Values:
        side, on_vessel = len(survey.segments), survey.vessel_cells.ravel()
        return _MEMBERS @ (on_vessel @ survey.segments.reshape(side**2, -1)) * (64 / side) ** 2

    usual = dict(zip(_ARTERIES, np.median([cells(x) for x in surveys], axis=0), strict=True))
    # One injection fills one coronary artery, so votes for the other are mistakes.
    is_right = usual["RCA"] > sum(usual.values()) / 2
    return tuple(x for x in _ARTERIES if (x == "RCA") == is_right and usual[x] >= _SEEN_CELLS[x])
