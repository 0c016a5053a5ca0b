"""What labelling tools write, and labels on DICOM."""

import base64
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from harness.xa import xa_file
from tests.support.sets import (
    SHAPE,
    SQUARE,
    save,
    square_mask,
    texture,
    write,
    write_coco,
    write_cvat,
    write_labelme,
    write_voc,
)
from training.cli import app
from training.data import DataError, load
from training.data.raster import rasterise, rectangle

WRITERS = {"a.json": write_labelme, "a.xml": write_voc, "annotations.xml": write_cvat}
BOX = ("stenosis", "box", np.array([[20, 10], [40, 30]]))
RUN = np.stack([texture(seed) for seed in range(3)]).clip(0, 255).astype(np.uint8)
each_tool = pytest.mark.parametrize("file", WRITERS)


def labelled(folder, file, marks, image="a.png", **more):
    save(folder / "a.png", texture(0))
    WRITERS[file](folder / file, image, marks, **more)
    return folder


def frames_of(dataset):
    return dataset.train + dataset.val + dataset.test


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    file=st.sampled_from(list(WRITERS)),
    kinds=st.lists(st.sampled_from(["box", "polygon"]), min_size=1, max_size=3),
    seed=st.integers(0, 999),
    image=st.sampled_from(["a.png", "A.PNG", "..\\frames\\a.png", "/home/x/a.jpg"]),
)
def test_every_tool_gives_the_shapes_that_were_drawn(tmp_path_factory, file, kinds, seed, image):
    rng, marks, masks = np.random.default_rng(seed), [], []
    for kind in kinds:
        corner = rng.uniform(0, 50, 2).round(2)
        points = corner + np.array([[0, 0], [30, 21.5], [4, 40]])[: 2 if kind == "box" else 3]
        marks.append(("Stenosis", kind, points))
        masks.append(rasterise([rectangle(*points.ravel()) if kind == "box" else points], SHAPE))
    folder = labelled(tmp_path_factory.mktemp("set"), file, [*marks, ("wire", *BOX[1:])], image)
    (sample,) = frames_of(load(folder))
    assert np.array_equal(sample.lesion_masks(), masks)
    assert sample.boxes_only == ("box" in kinds)


@each_tool
def test_classes_are_mapped_by_name(tmp_path, file):
    other = ("narrowing <30%".replace("<", "under "), "box", BOX[2] + 40)
    labelled(tmp_path, file, [("Plaque", *BOX[1:])])
    with pytest.raises(DataError, match="--class NAME=lesion"):
        load(tmp_path)
    labelled(tmp_path, file, [("Plaque", *BOX[1:]), other])
    (sample,) = frames_of(load(tmp_path, ["plaque=lesion", f"{other[0]} = ignore"]))
    assert np.array_equal(sample.lesion_masks(), [square_mask()])


@pytest.mark.parametrize(("mapping", "status"), [("plaque=stenosis", 0), ("plaque=bad", 2)])
def test_the_command_takes_a_mapping(tmp_path, mapping, status):
    labelled(tmp_path, "a.json", [("plaque", *BOX[1:])])
    assert CliRunner().invoke(app, ["check", str(tmp_path), "--class", mapping]).exit_code == status


@each_tool
def test_labels_drawn_at_another_size_are_refused(tmp_path, file):
    with pytest.raises(DataError, match="labelled at 64 x 48"):
        load(labelled(tmp_path, file, [BOX], shape=(48, 64)))


@pytest.mark.parametrize("file", ["a.json", "a.xml"])
def test_an_image_that_nobody_opened_is_not_taken_as_normal(tmp_path, file):
    labelled(tmp_path / "val", file, [BOX])
    for seed, name in enumerate(("normal", "unopened"), 1):
        save(tmp_path / "val" / f"{name}.png", texture(seed))
    WRITERS[file](tmp_path / "val" / f"normal{file[1:]}", "normal.png", [])
    dataset = load(tmp_path)
    assert {x.name: len(x.lesions) for x in dataset.val} == {"val/a": 1, "val/normal": 0}
    assert "val/unopened.png" in [note.detail for note in dataset.notes]


def test_labelme_groups_masks_and_lines(tmp_path):
    def read(*shapes):
        shapes = [{"label": "stenosis"} | shape for shape in shapes]
        write(tmp_path / "a.json", json.dumps({"shapes": shapes, "imagePath": "a.png"}))
        return frames_of(load(tmp_path))[0].lesion_masks()

    save(tmp_path / "a.png", texture(0))
    halves = [rectangle(x, 10, x + 10, 30).tolist() for x in (20, 30)]
    assert np.array_equal(read(*({"points": x, "group_id": 4} for x in halves)), [square_mask()])
    Image.new("1", (20, 20), 1).save(png := io.BytesIO(), "png")
    mask = {"shape_type": "mask", "mask": base64.b64encode(png.getvalue()).decode()}
    assert np.array_equal(read(mask | {"points": [[20, 10], [39, 29]]}), [square_mask()])
    with pytest.raises(DataError, match="a line encloses nothing"):
        read({"shape_type": "line", "points": [[0, 0], [9, 9]]})


def test_cvat_subsets_masks_and_turned_boxes(tmp_path):
    shapes = {
        "Train": '<mask label="stenosis" rle="40, 400" left="20" top="8" width="20" height="22"/>',
        "Test": '<box label="stenosis" xtl="10" ytl="15" xbr="50" ybr="25" rotation="90"/>',
    }
    images = "".join(f'<image name="a.png" subset="{k}">{x}</image>' for k, x in shapes.items())
    write(tmp_path / "annotations.xml", f"<annotations>{images}</annotations>")
    for seed, subset in enumerate(shapes):
        save(tmp_path / "images" / subset / "a.png", texture(seed))
    dataset = load(tmp_path)
    assert [x.name for x in dataset.train + dataset.test] == ["Train/a", "Test/a"]
    assert np.array_equal(dataset.train[0].lesion_masks(), [square_mask()])
    upright = rasterise([rectangle(25, 0, 35, 40)], SHAPE)
    assert np.array_equal(dataset.test[0].lesion_masks(), [upright])


def test_a_cvat_track_gives_the_frames_that_it_passes_through(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="20" ytl="10" xbr="40" ybr="30"/>'
    track = f'<track label="stenosis">{box.format(1, 0)}{box.format(2, 1)}</track>'
    write(tmp_path / "annotations.xml", f"<annotations>{track}</annotations>")
    for index, frame in enumerate(RUN):
        save(tmp_path / "images" / f"frame_{index:06}.PNG", frame)
    assert [x.name for x in frames_of(load(tmp_path))] == ["frame_000001"]


def test_pascal_voc_with_its_lists_and_its_masks(tmp_path):
    for seed, name in enumerate(("train", "val", "test")):
        save(tmp_path / "JPEGImages" / f"{seed}.jpg", texture(seed))
        write_voc(tmp_path / "Annotations" / f"{seed}.xml", "renamed.jpg", [BOX])
        write(tmp_path / "ImageSets" / "Main" / f"{name}.txt", f"{seed}\n")
        colours = square_mask()[..., None] * [255, 0, 9]
        colours[50:60, 50:60] = 7
        save(tmp_path / "SegmentationClass" / f"{seed}.png", colours)
    write(tmp_path / "labelmap.txt", "background:0,0,0::\nstenosis:255,0,9::\nwire:7,7,7::\n")
    for boxes_only in (True, False):
        dataset = load(tmp_path)
        assert [x.path.stem for x in (*dataset.train, *dataset.val, *dataset.test)] == list("012")
        assert np.array_equal(dataset.test[0].lesion_masks(), [square_mask()])
        assert (len(dataset.train), dataset.test[0].boxes_only) == (1, boxes_only)
        for seed in range(3):
            write_voc(tmp_path / "Annotations" / f"{seed}.xml", f"{seed}.jpg", [])


@pytest.mark.parametrize(
    ("image", "mask", "classes"),
    [
        ("a.png", "a_mask.png", []),
        ("img/a.png", "gt/a.png", []),
        ("images/a.png", "x/a.png", ["x=lesion"]),
    ],
)
def test_masks_where_people_keep_them(tmp_path, image, mask, classes):
    save(tmp_path / image, texture(0))
    save(tmp_path / mask, 255 * square_mask())
    assert np.array_equal(frames_of(load(tmp_path, classes))[0].lesion_masks(), [square_mask()])


def label_in(folder, layout, name):
    if layout == "masks":
        save(folder / "lesions" / f"{name}.png", square_mask())
    elif layout == "coco":
        write_coco(folder / "labels.json", {f"{name}.dcm": [{"segmentation": [SQUARE]}]})
    else:
        WRITERS[layout](folder / layout, f"{name}.png", [BOX])


@pytest.mark.parametrize("layout", [*WRITERS, "masks", "coco"])
def test_a_label_on_dicom_names_its_frame_if_there_are_several(tmp_path, layout):
    for case, frames, name in (("one", RUN[1:2], "run"), ("run", RUN, "run_frame2")):
        (tmp_path / case / "images").mkdir(parents=True)
        xa_file(tmp_path / case / "images" / "run.dcm", frames)
        label_in(tmp_path / case, layout, name)
        (sample,) = frames_of(load(tmp_path / case))
        assert np.array_equal(np.rint(255 * sample.read()), RUN[1])
        assert np.array_equal(sample.lesion_masks(), [square_mask()])
    xa_file(tmp_path / "one" / "images" / "run.dcm", RUN)
    with pytest.raises(DataError, match="3 frames, and the label does not say which"):
        load(tmp_path / "one")


def test_dicom_is_split_by_patient_and_one_on_both_sides_is_not_trained_on(tmp_path):
    for seed, (split, patient) in enumerate([("train", "A"), ("train", "B"), ("val", "B")]):
        (tmp_path / split).mkdir(exist_ok=True)
        frame = texture(seed).clip(0, 255).astype(np.uint8)[None]
        xa_file(tmp_path / split / f"IM{seed}", frame, PatientID=patient)
        write_labelme(tmp_path / split / f"IM{seed}.json", f"IM{seed}", [BOX])
    assert [x.name for x in load(tmp_path).train] == ["train/IM0"]


def test_dicom_without_labels_is_refused_with_what_is_read(tmp_path):
    with pytest.raises(DataError, match="has 1 images, and no labels as COCO"):
        load(xa_file(tmp_path / "run.dcm", RUN).parent)


@each_tool
def test_a_shape_without_a_class_is_not_learned_as_background(tmp_path, file):
    with pytest.raises(DataError, match="a shape has no class"):
        load(labelled(tmp_path, file, [BOX, ("", *BOX[1:])]))


def test_a_table_of_boxes_names_pictures_and_frames_of_runs(tmp_path):
    save(tmp_path / "train" / "a.png", texture(9))
    (tmp_path / "val").mkdir()
    xa_file(tmp_path / "val" / "run.dcm", RUN)
    rows = ["File|Patient| frame|x0|y0|x1|y1", "train/a.png|1|7|20|10|40|30"]
    rows.append("val/run.dcm|2|3|20|10|40|30")
    write(tmp_path / "boxes.tsv", "\n".join(rows).replace("|", "\t"))
    still, frame = frames_of(load(tmp_path))
    assert (still.name, frame.name, frame.patient) == ("train/a", "val/run_frame3", "2")
    assert np.array_equal(np.rint(255 * frame.read()), RUN[2])
