"""The traits of what LabelMe and CVAT really export, beyond the shapes themselves."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from harness.xa import xa_file
from tests.support.sets import save, square_mask, texture, write, write_labelme, write_voc
from training.data import DataError, load

BOX = ("stenosis", "box", np.array([[20, 10], [40, 30]]))
CORNERS = 'xtl="20" ytl="10" xbr="40" ybr="30"'


def lesions_by_frame(folder):
    dataset = load(folder)
    return {x.name: x.lesion_masks() for x in dataset.train + dataset.val + dataset.test}


def assert_only_the_square(folder, name):
    found = lesions_by_frame(folder)
    assert list(found) == [name]
    assert np.array_equal(found[name], [square_mask()])


def write_cvat_task(folder, mode, body, kind="task"):
    meta = f"<meta><{kind}><id>5</id><mode>{mode}</mode></{kind}><source>run.mp4</source></meta>"
    write(folder / "annotations.xml", f"<annotations>{meta}{body}</annotations>")


@pytest.mark.parametrize("kind", ["task", "job"])
@pytest.mark.parametrize("mode", ["interpolation", "annotation"])
def test_a_videos_frame_without_a_shape_is_not_taken_as_normal(tmp_path, mode, kind):
    shapes = ["", f'<box label="stenosis" {CORNERS}/>']
    body = "".join(f'<image id="{n}" name="frame_{n:06}">{x}</image>' for n, x in enumerate(shapes))
    write_cvat_task(tmp_path, mode, body, kind)
    for index in range(2):
        save(tmp_path / "images" / f"frame_{index:06}.PNG", texture(index))
    assert ("frame_000000" in lesions_by_frame(tmp_path)) == (mode == "annotation")


@pytest.mark.parametrize(
    "body",
    [
        f'<image id="1" name="frame_000001"><box label="stenosis" {CORNERS}/></image>',
        f'<track label="stenosis"><box frame="1" {CORNERS}/></track>'
        '<track label="pose"><skeleton frame="1"/><track label="1"/></track>',
    ],
)
def test_cvat_labels_find_their_frame_in_the_run_itself(tmp_path, body):
    xa_file(tmp_path / "run.dcm", np.stack([texture(0), texture(1)]).clip(0, 255).astype(np.uint8))
    write_cvat_task(tmp_path, "interpolation", body)
    assert_only_the_square(tmp_path, "run_frame2")


def test_a_cvat_group_is_one_lesion(tmp_path):
    half = '<box label="stenosis" group_id="1" xtl="{}" ytl="10" xbr="{}" ybr="30"/>'
    body = f'<image name="a.png">{half.format(20, 30)}{half.format(30, 40)}</image>'
    write_cvat_task(tmp_path, "annotation", body)
    save(tmp_path / "a.png", texture(0))
    assert_only_the_square(tmp_path, "a")


def test_labelmes_masks_keep_their_classes_apart(tmp_path):
    indices = 2 * square_mask().astype(np.uint8)
    indices[50:60, 50:60], indices[70:80, 50:60] = 1, 255
    mask = Image.fromarray(indices)
    mask.putpalette(bytes(range(256)) * 3)
    (tmp_path / "SegmentationClass").mkdir()
    mask.save(tmp_path / "SegmentationClass" / "a.png")
    for folder in ("JPEGImages", "SegmentationClassVisualization"):
        save(tmp_path / folder / "a.jpg", texture(0))
    write(tmp_path / "class_names.txt", "_background_\ncatheter\nstenosis")
    assert_only_the_square(tmp_path, "JPEGImages/a")


@pytest.mark.parametrize(
    ("file", "text"), [("class_names.txt", "none\nstenosis"), ("labelmap.txt", "stenosis:9,0,0::")]
)
def test_a_mask_of_unlisted_values_is_not_taken_as_normal(tmp_path, file, text):
    save(tmp_path / "images" / "a.png", texture(0))
    save(tmp_path / "masks" / "a.png", 255 * square_mask())
    write(tmp_path / file, text)
    with pytest.raises(DataError, match="none of the mask's values"):
        load(tmp_path)


def test_labelmes_previews_are_not_taken_for_the_images(tmp_path):
    for folder in ("JPEGImages", "AnnotationsVisualization"):
        save(tmp_path / folder / "a.jpg", texture(0))
    write_voc(tmp_path / "Annotations" / "a.xml", "a.jpg", [BOX])
    assert_only_the_square(tmp_path, "JPEGImages/a")


def test_a_folder_may_be_named_for_the_work(tmp_path):
    folder = tmp_path / "segmentation_2024"
    save(folder / "a.png", texture(0))
    write_labelme(folder / "a.json", "a.png", [BOX])
    assert_only_the_square(folder, "a")


@pytest.mark.parametrize("name", ["nolesion", "NoStenosis", "non-lesion", "nonlesion"])
def test_a_negated_class_is_no_lesion(tmp_path, name):
    save(tmp_path / "a.png", texture(0))
    write_labelme(tmp_path / "a.json", "a.png", [BOX, (name, "box", BOX[2] + 40)])
    assert_only_the_square(tmp_path, "a")


def test_a_mask_with_soft_edges_keeps_its_size(tmp_path):
    save(tmp_path / "images" / "a.png", texture(0))
    soft = Image.fromarray(255 * square_mask().astype(np.uint8)).filter(ImageFilter.GaussianBlur(2))
    save(tmp_path / "lesions" / "a.png", np.asarray(soft))
    assert lesions_by_frame(tmp_path)["a"].sum() == pytest.approx(400, rel=0.06)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("a.png|1|40|10|20|30", "line 3: give numbers"), ("a.png||20|10|40|30", "line 3: every row")],
)
def test_a_bad_row_of_a_table_is_named(tmp_path, row, cause):
    save(tmp_path / "a.png", texture(0))
    write(tmp_path / "boxes.tsv", f"file|patient|x0|y0|x1|y1\n|||||\n{row}".replace("|", "\t"))
    with pytest.raises(DataError, match=cause):
        load(tmp_path)
