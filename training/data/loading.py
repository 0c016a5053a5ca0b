"""From a folder to a data set."""

from collections.abc import Sequence
from pathlib import Path

from training.data.box_table import read_box_table
from training.data.cadica import read_cadica
from training.data.classes import parse_classes
from training.data.coco import read_coco
from training.data.cvat import read_cvat
from training.data.folders import read_folders
from training.data.images import is_image
from training.data.labelme import read_labelme
from training.data.reading import Gathering, visible_files
from training.data.sample import DataError, Dataset
from training.data.splits import separate
from training.data.voc import read_voc
from training.data.yolo import read_yolo

READERS = (
    *(read_box_table, read_cadica, read_coco, read_labelme),
    *(read_cvat, read_voc, read_yolo, read_folders),
)


def load(folder: Path, classes: Sequence[str] = ()) -> Dataset:
    """Recognise the layout, check the labels, and keep held-out frames out of training.

    Each of `classes` is NAME=KIND, such as "plaque=lesion".
    """
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    files, told = visible_files(folder), parse_classes(classes)
    for reader in READERS:
        reading = Gathering(folder, files, folder.resolve().name, told)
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
        f"{folder} holds no labelled frames. It has {sum(map(is_image, files))} images, and no "
        "labels as COCO or LabelMe JSON, CVAT or Pascal VOC XML, YOLO text with a data.yaml or "
        "classes.txt, or masks in lesions/, vessels/ or masks/ beside images/. DICOM "
        "segmentations and reports are not read as labels."
    )
