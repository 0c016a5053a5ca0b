import numpy as np
import pytest

from tests.support.sets import SHAPE, SQUARE, save, square_mask, texture, write
from training.data import DataError, load

POLYGON = "0 " + " ".join(map(str, (np.reshape(SQUARE, (-1, 2)) / SHAPE[::-1]).ravel()))
BOX = f"0 {30 / 128} {20 / 96} {20 / 128} {20 / 96}"


def yolo_set(folder, description, lines, layout="{kind}/{split}"):
    for seed, (split, line) in enumerate(zip(("train", "val"), lines, strict=True)):
        save(folder / layout.format(kind="images", split=split) / "a.b.png", texture(seed))
        if line is not None:
            write(folder / layout.format(kind="labels", split=split) / "a.b.txt", line)
    write(folder / description[0], description[1])
    return load(folder)


@pytest.mark.parametrize(
    ("file", "text", "layout"),
    [
        ("data.yaml", "path: /gone\ntrain: images/train\nval: images/val\nnames: {0: stenosis}", 0),
        ("data.yaml", "train: ../train/images\nval: ../val/images\nnames: [lesion]", 1),
        ("set.yml", "train: t.txt\nval: [v.txt]\ntest:\nnames: [lesion]", 0),
        ("classes.txt", "\ufeffstenosis\r\n", 1),
    ],
)
def test_boxes_and_polygons_are_read_in_the_usual_layouts(tmp_path, file, text, layout):
    write(tmp_path / "t.txt", "./images/train/a.b.png\n")
    write(tmp_path / "v.txt", "./images/val/a.b.png\n")
    layout = ("{kind}/{split}", "{split}/{kind}")[layout]
    dataset = yolo_set(tmp_path, (file, text), (POLYGON, f"\ufeff{BOX} \r\n\r\n"), layout)
    (outlined,), (boxed,) = dataset.train, dataset.val
    assert (outlined.boxes_only, boxed.boxes_only) == (False, True)
    assert np.array_equal(outlined.lesion_masks(), [square_mask()])
    assert np.array_equal(boxed.lesion_masks(), [square_mask()])


@pytest.mark.parametrize("line", ["", None])
def test_an_empty_or_absent_label_file_is_a_normal_frame(tmp_path, line):
    (normal,) = yolo_set(tmp_path, ("classes.txt", "stenosis"), (BOX, line)).val
    assert normal.lesions == ()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 30 20 20 20", "outside 0 to 1"),
        ("0 0,5 0,5 0,2 0,2", "not numbers"),
        ("0 .5 .5 .2 .2 .9", "neither a box nor a polygon"),
        ("3 .5 .5 .2 .2", "class 3 is not listed"),
        ("1 .5 .5 .2 .2", "needs an outline"),
    ],
)
def test_a_broken_line_takes_its_frame_out_and_is_named(tmp_path, line, cause):
    dataset = yolo_set(tmp_path, ("classes.txt", "stenosis\nvessel"), (line, BOX))
    assert not dataset.train
    assert [cause in note.detail for note in dataset.notes if note.is_fault] == [True]


def test_a_split_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(DataError, match="val names gone, which does not exist"):
        yolo_set(tmp_path, ("data.yaml", "val: gone\nnames: [stenosis]"), (BOX, BOX))


def test_a_label_file_is_read_in_capitals_and_named_when_no_image_claims_it(tmp_path):
    write(tmp_path / "labels/val/a.b.TXT", BOX)
    write(tmp_path / "labels/val/typo.txt", BOX)
    dataset = yolo_set(tmp_path, ("classes.txt", "stenosis"), (BOX, None))
    assert len(dataset.val[0].lesions) == 1
    assert [note.detail for note in dataset.notes] == ["labels/val/typo.txt"]
