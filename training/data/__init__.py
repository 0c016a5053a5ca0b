"""Reading labelled frames."""

from pathlib import Path

from training.data.arcade import read_arcade
from training.data.sample import DataError, Dataset, Sample

__all__ = ["DataError", "Dataset", "Sample", "load"]


def load(folder: Path) -> Dataset:
    dataset = read_arcade(folder)
    if not dataset.train and not dataset.val:
        raise DataError(f"{folder} holds no ARCADE annotations")
    return dataset
