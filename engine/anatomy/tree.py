"""The coronary tree as a whole: where it begins, and how far downstream each place lies."""

from dataclasses import dataclass

import cv2
import numpy as np
from skimage.graph import MCP_Geometric

from engine.arteries import SEGMENTS, depth_of
from engine.images import MAP_PX, Map, read_map, resize
from engine.inference.survey import Survey
from engine.measure.curves import Points, Values

_SIDE = MAP_PX // 4
_LEAST_AREA = 0.006
"""Of the image. With less of it covered by named vessels, there is no tree to speak of."""
_OFF_VESSEL_COST = 12.0
_SURE_OF_NAMES = 0.7
_LONGEST_TUBE = 1.55 * MAP_PX
"""About nine in ten simulated lone tubes fall under each of these."""
DEPTHS = np.array([depth_of(name) for name in SEGMENTS], np.float32)


@dataclass(frozen=True)
class SeenTree:
    ostium: complex
    """A place on the maps."""
    _distance: Map

    def downstream(self, places: Points) -> Values:
        """How far each place on the maps is from the ostium, along the vessels."""
        return read_map(self._distance, (places + 0.5 + 0.5j) * _SIDE / MAP_PX - 0.5 - 0.5j)


def shows_a_tree(survey: Survey) -> bool:
    """Whether the vessels are named with confidence, or branch. At a lone tube it only guesses."""
    sureness = survey.segments[survey.vessel_cells > 0.5].max(axis=1)
    if len(sureness) and sureness.mean() >= _SURE_OF_NAMES:
        return True
    mask = (survey.vessel > 0.3).astype(np.uint8)
    walls = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return sum(cv2.arcLength(wall, closed=True) for wall in walls) / 2 > _LONGEST_TUBE


def find_tree(vessel: Map, depth: Map) -> SeenTree | None:
    """From the chance of a named vessel, and the number of segments between it and the ostium."""
    vessel, depth = resize(vessel, _SIDE, _SIDE), resize(depth, _SIDE, _SIDE)
    on_tree = vessel > 0.5
    if on_tree.mean() < _LEAST_AREA:
        return None
    proximal = on_tree & (depth < np.quantile(depth[on_tree], 0.02) + 0.5)
    distal = on_tree & (depth > depth[proximal].max() + 0.3)
    if not distal.any():
        return None
    # Wide vessels are cheap, so that a twig across two of them is no short cut.
    cost = 1 + _OFF_VESSEL_COST * (1 - vessel) ** 2
    # The ostium is the end of the first segment that is furthest from the later ones.
    from_distal = _distances(cost, np.argwhere(distal))
    row, column = np.unravel_index(np.argmax(np.where(proximal, from_distal, 0)), cost.shape)
    ostium = (complex(column, row) + 0.5 + 0.5j) * MAP_PX / _SIDE - 0.5 - 0.5j
    return SeenTree(ostium, _distances(cost, np.array([[row, column]])))


def _distances(cost: np.ndarray, starts: np.ndarray) -> Map:
    return MCP_Geometric(cost).find_costs(starts.tolist())[0].astype(np.float32)
