"""From a folder to a data set."""

from pathlib import Path

from training.data.box_table import read_box_table
from training.data.coco import read_coco
from training.data.folders import read_folders
from training.data.reading import Reading, visible_files
from training.data.sample import DataError, Dataset
from training.data.splits import separate
from training.data.yolo import read_yolo


def load(folder: Path) -> Dataset:
    """Recognise the layout, check the labels, and keep held-out frames out of training."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    files = visible_files(folder)
    for reader in (read_box_table, read_coco, read_yolo, read_folders):
        reading = Reading(folder, files, folder.resolve().name)
        try:
            reader(reading)
        except OSError as error:
            raise DataError(f"cannot read {error.filename}: {error.strerror}") from error
        dataset = separate(reading)
        if dataset.train or dataset.val or dataset.test:
            return dataset
        if faults := [note.detail for note in dataset.notes if note.is_fault]:
            raise DataError(f"{folder} has no usable frame; the first fault is {faults[0]}")
    raise DataError(
        f"{folder} holds no labelled frames: expected COCO .json files, or images/ beside labels/ "
        "with a data.yaml or classes.txt, or images/ beside lesions/, vessels/ or masks/"
    )
