"""Real and simulated frames with their labels, as stacks of bytes that fit on the device.

Each stack is frames x planes x 512 x 512, made once on all cores and cached in the run's folder.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from skimage.morphology import skeletonize

from engine.arteries import SEGMENTS
from engine.cores import usable_cores
from engine.findings.run import Frame
from engine.images import fitted_size, resize
from engine.simulator import (
    Case,
    Content,
    VesselRanges,
    paint_devices,
    simulate_frame,
    simulate_vessel,
)
from engine.simulator.study import simulate_named_frame
from training.backdrops import darkness, without_arteries
from training.data import Sample

SIDE_PX = 512
GREY, LESION, VESSEL, SEGMENT = range(4)
"""The planes of `real_planes`; `simulated_planes` has the first three."""

Planes = NDArray[np.uint8]
Scenario = Content | Case | None
"""None is one vessel alone."""
Item = TypeVar("Item")

_WORTH_A_POOL = 64
_FIRST_NAMED_SEED = 1_000_000
"""Tests and benchmarks simulate studies from small seeds, which must stay unseen."""
_VESSELS = VesselRanges(
    size=SIDE_PX,
    reference_px=(5, 26),
    ds_percent=(0, 92),
    blur_px=(0.4, 1.6),
    noise=(0.002, 0.03),
    attenuation=(0.15, 0.9),
    depth_ratio=(0.7, 1.4),
    branch_chance=0.4,
    crossing_chance=0.3,
)


def cached(path: Path, make: Callable[[], Planes]) -> Planes:
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            partial = path.with_suffix(".partial.npy")
            np.save(partial, make())
            partial.replace(path)
    return np.load(path, mmap_mode="c")


def stack(path: Path, make: Callable[[Item], Planes], items: Sequence[Item]) -> Planes:
    def make_all() -> Planes:
        if len(items) < _WORTH_A_POOL:
            return np.stack([make(item) for item in items])
        with ProcessPoolExecutor(usable_cores(), get_context("spawn"), _one_thread) as pool:
            return np.stack(list(pool.map(make, items, chunksize=16)))

    return cached(path.with_stem(f"{path.stem}-{len(items)}"), make_all)


def _one_thread() -> None:
    cv2.setNumThreads(1)


def _bytes(*planes: NDArray[np.float32]) -> Planes:
    return (255 * np.stack(planes).clip(0, 1) + 0.5).astype(np.uint8)


def real_planes(sample: Sample) -> Planes:
    """The frame fitted into the square, with its lesions, its vessels and their segments."""
    width, height = fitted_size(sample.shape, SIDE_PX)
    maps = sample.read(), np.asarray(sample.lesion_masks().any(0), np.float32), sample.vessel_mask()
    planes = np.zeros((4, SIDE_PX, SIDE_PX), np.uint8)
    planes[GREY] = 255 * maps[GREY].mean()
    planes[:SEGMENT, :height, :width] = _bytes(*(resize(x, width, height) for x in maps))
    planes[SEGMENT, :height, :width] = cv2.resize(
        sample.segment_map(), (width, height), interpolation=cv2.INTER_NEAREST_EXACT
    )
    return planes


def lumen_planes(sample: Sample) -> Planes:
    """The frame, its vessel label, and how far each pixel's label can be trusted as lumen.

    Labels leave out whole branches and are loose at the wall, so they count in full only where
    the grey values agree with them. The simulator teaches where exactly the wall is.
    """
    grey, _, vessel = real_planes(sample)[:SEGMENT] / np.float32(255)
    labelled = vessel > 0.5
    if not labelled.any():
        return _bytes(grey, vessel, np.ones_like(grey))
    dark = darkness(grey, labelled)
    reach = np.ones((15, 15), np.uint8)
    near = cv2.dilate(labelled.astype(np.uint8), reach) > 0
    local = np.where(near, cv2.dilate(dark * labelled, reach), 1)
    core = labelled & (dark > 0.5 * local)
    clear = ~labelled & (dark < np.where(near, 0.3 * local, 0.15))
    trust = np.where(core | clear | skeletonize(labelled), 1, np.where(labelled, 0.1, 0.02))
    return _bytes(grey, vessel, trust.astype(np.float32))


def _backdrop(sample: Sample | None) -> Frame | None:
    if sample is None:
        return None
    grey, lesion, vessel = real_planes(sample)[:SEGMENT] / np.float32(255)
    labelled = np.maximum(lesion, vessel) > 0.5
    return without_arteries(grey, labelled) if labelled.any() else None


def simulated_planes(item: tuple[int, Scenario, Sample | None]) -> Planes:
    """From a seed, a scenario, and perhaps a real frame to stand on."""
    seed, content, sample = item
    if content:
        shown = simulate_frame(seed, content, _backdrop(sample))
        return _bytes(shown.frame, shown.regions, shown.lumen)
    vessel = simulate_vessel(seed, _VESSELS, _backdrop(sample))
    x0, y0, x1, y1 = np.round(vessel.truth.box).astype(int).clip(0, SIDE_PX)
    place = np.zeros_like(vessel.lumen)
    place[y0:y1, x0:x1] = vessel.lumen[y0:y1, x0:x1]
    return _bytes(vessel.frame, place, vessel.lumen)


def named_planes(seed: int) -> Planes:
    """A simulated tree with the planes of `real_planes`. As there, twigs are not labelled."""
    shown, covers = simulate_named_frame(seed)
    stacked = np.stack(list(covers.values()))
    numbers = np.array([1 + SEGMENTS.index(name) for name in covers], np.uint8)
    named = stacked.max(0)
    segments = numbers[(stacked > 0.5).argmax(0)] * (named > 0.5)
    return np.concatenate([_bytes(shown.frame, shown.regions, named), segments[None]])


def named_trees(folder: Path, count: int) -> Planes:
    seeds = range(_FIRST_NAMED_SEED, _FIRST_NAMED_SEED + count)
    return stack(folder / "named.npy", named_planes, seeds)


def device_planes(seed: int) -> Planes:
    """The share of the beam that some catheters, wires and leads let through."""
    return _bytes(paint_devices(seed, np.ones((SIDE_PX, SIDE_PX), np.float32)).frame)


def simulations(
    contents: Sequence[Scenario], count: int, samples: Sequence[Sample]
) -> list[tuple[int, Scenario, Sample | None]]:
    """Seeds from zero, with the contents in turn. Most chests stand on a real frame."""
    rng = np.random.default_rng(0)
    items = []
    for seed in range(count):
        content = contents[seed % len(contents)]
        real = rng.random() < (0.6 if content else 0.3) and content != "other" and len(samples) > 0
        items.append((seed, content, samples[int(rng.integers(len(samples)))] if real else None))
    return items
