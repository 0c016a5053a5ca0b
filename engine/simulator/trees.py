"""Branching arteries, and the coronary trees made of them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from engine.simulator import paths
from engine.simulator.arteries import LENGTH_IN_DIAMETERS, SHAPES, Artery, narrow
from engine.simulator.paths import CENTRE, STEP_PX, Path, distances, ripple, side, tangents
from engine.simulator.tubes import Tube

# The course of the main vessels in the usual views, in hundredths of the image. The first starts
# at the ostium, and each other one leaves the first at the point nearest to its own start.
_VIEWS = (
    # Left, RAO caudal
    (
        (14 + 24j, 27 + 19j, 48 + 15j, 70 + 25j, 85 + 50j, 88 + 78j),
        (27 + 19j, 29 + 38j, 30 + 60j, 45 + 80j, 64 + 88j),
        (31 + 18j, 48 + 34j, 64 + 52j, 73 + 72j),
    ),
    # Left, cranial
    (
        (20 + 20j, 35 + 17j, 50 + 30j, 58 + 55j, 66 + 78j, 60 + 94j),
        (33 + 17j, 50 + 10j, 70 + 16j, 84 + 36j),
        (47 + 26j, 66 + 35j, 80 + 54j, 87 + 72j),
    ),
    # Left, LAO cranial
    (
        (30 + 16j, 44 + 19j, 43 + 38j, 33 + 62j, 34 + 92j),
        (44 + 20j, 62 + 26j, 76 + 42j, 77 + 68j, 66 + 84j),
        (43 + 36j, 55 + 52j, 58 + 80j),
    ),
    # Left, LAO caudal
    (
        (24 + 56j, 39 + 50j, 42 + 32j, 50 + 17j, 66 + 12j),
        (39 + 50j, 56 + 54j, 72 + 64j, 74 + 82j, 60 + 92j),
        (40 + 46j, 60 + 36j, 78 + 36j, 90 + 50j),
    ),
    # Right, LAO
    (
        (45 + 20j, 30 + 21j, 19 + 40j, 19 + 64j, 34 + 81j, 58 + 77j, 72 + 64j, 90 + 64j),
        (52 + 79j, 68 + 86j, 88 + 87j),
    ),
    # Right, RAO
    (
        (42 + 14j, 31 + 22j, 28 + 44j, 23 + 66j, 33 + 79j, 58 + 80j, 86 + 72j),
        (28 + 44j, 46 + 50j, 66 + 62j),
    ),
)


@dataclass(frozen=True)
class Habit:
    """How a tree branches."""

    spacing_px: float
    """The mean distance from one branch to the next."""
    sway: float
    length_in_diameters: float
    ratio: tuple[float, float] = (0.22, 0.7)
    """A branch's diameter over its parent's."""
    angle: tuple[float, float] = (0.45, 1.3)
    most: int = 60


@dataclass
class Tree:
    rng: Generator
    opacity: float
    arteries: list[Artery] = field(default_factory=list)
    keep_clear: list[tuple[complex, float]] = field(default_factory=list)
    """Discs that no new branch enters."""

    def add(
        self, path: Path, start_px: float, end_px: float, parent: Artery | None = None, at: int = 0
    ) -> Artery:
        """Add an artery that tapers between two diameters, and leaves `parent` at a point."""
        along = distances(path)
        share = along / along[-1]
        radius = (start_px + (end_px - start_px) * share) / 2
        radius *= (1 + 0.025 * ripple(self.rng, along, 30, 160)) * (1.05 - share**24) / 1.05
        # A stretch that runs along the rays is darker.
        slant = 1 + 0.12 * np.maximum(ripple(self.rng, along, 70, 300), 0) ** 2
        # Scatter and beam hardening flatten thick vessels, so thin ones look denser.
        opacity = self.opacity * slant * (7 / (radius + 1)) ** 0.4
        joined, from_ostium_px = 0, 0.0
        if parent:
            near = slice(max(at - 10, 0), at + 40)
            gaps = np.abs(path[:40, None] - parent.healthy.path[near]).min(axis=1)
            joined = int((gaps < parent.healthy.radius_px[at] + radius[0]).sum()) + 1
            from_ostium_px = parent.from_ostium_px + at * STEP_PX
        else:
            # Unmixed blood thins the contrast medium at the ostium.
            opacity *= np.minimum(along / (1.2 * start_px), 1)
        tube = Tube(path, radius, opacity, joined)
        self.arteries.append(Artery(tube, tube, from_ostium_px=from_ostium_px))
        return self.arteries[-1]

    def grow(self, habit: Habit) -> None:
        """Branch every artery, the new ones too, breadth first."""
        for parent in self.arteries:
            count = len(parent.healthy.path)
            # Twigs branch less, which leaves the limit on their number to the main vessels.
            vigour = min(parent.healthy.radius_px[0] / 3, 1)
            branches = round(
                vigour * count * STEP_PX / habit.spacing_px + self.rng.uniform(-0.5, 0.5)
            )
            for at in (self.rng.uniform(0.1, 0.9, branches) * count).astype(int):
                if len(self.arteries) >= habit.most:
                    return
                diseased = any(first - 4 <= at <= last + 4 for first, last in parent.spans)
                if parent.lumen.opacity[at] and not diseased:
                    self._branch(parent, at, habit)

    def _branch(self, parent: Artery, at: int, habit: Habit) -> None:
        rng, course = self.rng, parent.healthy.path
        low, high = habit.ratio
        diameter = 2 * parent.healthy.radius_px[at] * (low + (high - low) * rng.random() ** 1.5)
        if diameter < 1.1:
            return
        angle = side(rng) * rng.uniform(*habit.angle)
        path = paths.wander(
            rng,
            course[at],
            float(np.angle(course[at + 1] - course[at])) + angle,
            min(diameter * habit.length_in_diameters * rng.uniform(0.6, 1.4), 340),
            turn=-angle * rng.uniform(-0.2, 0.9),
            sway=habit.sway * rng.uniform(0.6, 1.4),
            wavelength_px=28 + 9 * diameter,
        )
        for centre, radius_px in self.keep_clear:
            path = path[~np.logical_or.accumulate(np.abs(path - centre) < radius_px)]
        if len(path) > 8:
            self.add(path, diameter, max(diameter * 0.4, 0.9), parent, at)


def coronary_trunks(rng: Generator, ostium_px: float, attenuation: float) -> Tree:
    """The main vessels of a left or right coronary artery, in one of the usual views."""
    turned = paths.direction(rng.normal(0, 0.22)) * rng.uniform(0.85, 1.12)
    middle = CENTRE + complex(*rng.normal(0, 20, 2))
    first, *others = (
        middle + turned * (np.array(course) * paths.SIZE / 100 - CENTRE)
        for course in _VIEWS[rng.integers(len(_VIEWS))]
    )
    tortuosity_px = rng.uniform(1.2, 5.5)

    def course_through(points: Path) -> Path:
        jitter = rng.normal(0, 10, (len(points) - 1, 2)) @ [1, 1j]
        return paths.meander(rng, paths.through(points + np.append(0, jitter)), tortuosity_px)

    tree = Tree(rng, attenuation / 12)
    trunk = tree.add(course_through(first), ostium_px, ostium_px * rng.uniform(0.25, 0.5))
    for points in others:
        at = int(np.abs(trunk.healthy.path - points[0]).argmin())
        diameter = 2 * trunk.healthy.radius_px[at] * rng.uniform(0.6, 0.95)
        path = course_through(points + trunk.healthy.path[at] - points[0])
        tree.add(path, diameter, diameter * rng.uniform(0.3, 0.5), trunk, at)
    return tree


def add_lesion(tree: Tree, ds_percent: float, *, plain: bool) -> None:
    """Narrow one of the arteries, if there is room.

    A `plain` lesion is short and round, and lies where it is easiest to see: on a wide, straight
    stretch with nothing across it.
    """
    rng = tree.rng
    shape = SHAPES[rng.integers(2) if plain else rng.choice(4, p=[0.35, 0.4, 0.1, 0.15])]
    diameters = rng.uniform(*LENGTH_IN_DIAMETERS[shape]) + (0.7 if plain else 0)
    if not (site := clearest_site(tree, diameters, plain=plain)):
        return
    index, at = site
    artery = tree.arteries[index]
    length_px = 2 * artery.healthy.radius_px[at] * diameters
    depth_ratio = 1.0 if plain else float(np.exp(rng.normal(0, 0.25)))
    tree.arteries[index] = narrow(rng, artery, at, length_px, shape, ds_percent, depth_ratio)
    if plain:
        tree.keep_clear.append((artery.healthy.path[at], length_px / 2 + 22))


def clearest_site(tree: Tree, diameters: float, *, plain: bool) -> tuple[int, int] | None:
    """An artery's index and a point on it with room for a lesion so many diameters long."""
    rng, sites = tree.rng, []
    for index, artery in enumerate(tree.arteries):
        path, radius = artery.healthy.path, artery.healthy.radius_px
        rest = [other.healthy.path[::4] for other in tree.arteries if other is not artery]
        gap = np.abs(path[:, None] - np.concatenate(rest)).min(axis=1)
        origins = np.array([other[0] for other in rest])
        along, half = distances(path), radius * diameters
        free = (along > half + 30) & (along < 0.85 * along[-1] - half) & (radius > 2.2)
        free &= paths.inside(path, 50) & (np.abs(path[:, None] - origins).min(axis=1) > half + 6)
        for first, last in artery.spans:
            free &= (along + half + 30 < along[first]) | (along - half - 30 > along[last])
        tangent = tangents(path)
        bend = np.abs(np.roll(tangent, 10) - tangent) + np.abs(np.roll(tangent, -10) - tangent)
        ease = np.minimum(gap / (half + 22), 1) ** 3 / (1 + bend)
        merit = radius**2 * (ease if plain else rng.random(len(path)) ** 100)
        sites += [(merit[at], index, int(at)) for at in np.flatnonzero(free)]
    return max(sites)[1:] if sites else None


def coronary_habit(rng: Generator) -> Habit:
    return Habit(rng.uniform(32, 90), rng.uniform(0.2, 0.5), 36, most=int(rng.integers(40, 80)))
