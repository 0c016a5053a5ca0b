"""Labelled frames, whatever layout they were read from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from engine.findings.run import Frame
from training.data.images import read_frame
from training.data.raster import Mask, Polygon, Shape, coverage, rasterise

Region = tuple[Polygon, ...]
"""One labelled thing: the union of some polygons."""
Split = Literal["train", "val", "test"]


class DataError(ValueError):
    """The folder cannot be used; the message says why."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A frame and its labels. A kind of label is None where nobody looked for it."""

    path: Path
    name: str
    shape: Shape
    lesions: tuple[Region, ...] | None = None
    vessels: tuple[Region, ...] | None = None
    segments: tuple[int, ...] | None = None
    """For each of the vessels, its index in `engine.arteries.SEGMENTS`."""
    boxes_only: bool = False
    """Some lesion was labelled with a box, so its mask is a rectangle and teaches no outline."""
    all_marked: bool = True
    """False where lesions other than the labelled ones may be in view."""
    patient: str | None = None
    frame_index: int | None = None
    """From 0, in a DICOM run or a clip."""
    rejected: tuple[Region, ...] = ()
    """Places that a model took for lesions, and that a person says are none."""

    @property
    def has_lesions(self) -> bool:
        return self.lesions is not None

    @property
    def has_vessels(self) -> bool:
        return self.vessels is not None

    @property
    def has_segments(self) -> bool:
        return self.segments is not None

    def read(self) -> Frame:
        return read_frame(self.path, self.frame_index)

    def lesion_masks(self) -> Mask:
        """Lesions by rows by columns."""
        masks = [rasterise(region, self.shape) for region in self.lesions or ()]
        return np.array(masks, bool).reshape(-1, *self.shape)

    def vessel_mask(self) -> NDArray[np.float32]:
        """The share of each pixel that is vessel."""
        return coverage((part for region in self.vessels or () for part in region), self.shape)

    def segment_map(self) -> NDArray[np.uint8]:
        """0, or 1 + the segment's index in `engine.arteries.SEGMENTS`."""
        labels = np.zeros(self.shape, np.uint8)
        for region, index in zip(self.vessels or (), self.segments or (), strict=False):
            labels[rasterise(region, self.shape)] = 1 + index
        return labels


@dataclass(frozen=True)
class Note:
    """Something that whoever made the set should know."""

    topic: str
    detail: str
    is_fault: bool = False


@dataclass(frozen=True)
class Dataset:
    name: str
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...] = ()
    notes: tuple[Note, ...] = ()

    def __add__(self, other: "Dataset") -> "Dataset":
        return Dataset(
            f"{self.name} and {other.name}",
            self.train + other.train,
            self.val + other.val,
            self.test + other.test,
            self.notes + other.notes,
        )


def evenly(samples: Sequence[Sample], most: int | None) -> list[Sample]:
    """Spread over the whole list, since neighbours are often frames of one run."""
    count = min(len(samples), most or len(samples))
    return [samples[index * len(samples) // count] for index in range(count)]
