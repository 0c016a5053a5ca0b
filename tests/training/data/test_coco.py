import numpy as np
import pytest
from pycocotools import mask as rle

from engine.arteries import SEGMENTS
from tests.support.sets import SHAPE, SQUARE, save, square_mask, texture, write, write_coco
from training.data import DataError, load

OUTLINE = {"segmentation": [SQUARE]}


def faults(dataset):
    return [note.detail for note in dataset.notes if note.is_fault]


def one_folder(folder, labels, **options):
    for seed, name in enumerate(labels):
        save(folder / "val" / name, texture(seed))
    write_coco(folder / "val/_annotations.coco.json", labels, **options)
    return load(folder)


@pytest.mark.parametrize(
    ("file", "images"),
    [
        ("{}/_annotations.coco.json", "{}"),
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/instances_{}.json", "images/{}"),
        ("{}/annotations/instances_default.json", "{}/images"),
        ("{}/labels.json", "{}/data"),
        ("{}.json", "{}"),
    ],
)
def test_the_usual_exports_give_each_split_its_own_images(tmp_path, file, images):
    for seed, split in enumerate(("train", "valid", "test")):
        save(tmp_path / images.format(split) / "1.png", texture(seed))
        write_coco(tmp_path / file.format(split), {"1.png": [OUTLINE]})
    dataset = load(tmp_path)
    for seed, (sample,) in enumerate((dataset.train, dataset.val, dataset.test)):
        assert sample.read() * 255 == pytest.approx(texture(seed), abs=1.01)
        assert np.array_equal(sample.lesion_masks(), [square_mask()])


def test_boxes_and_run_lengths_give_the_same_mask_and_only_boxes_are_marked(tmp_path):
    packed = rle.encode(np.asfortranarray(square_mask(), np.uint8))["counts"].decode()
    changes = np.flatnonzero(np.diff(square_mask().T.ravel())) + 1
    plain = np.diff([0, *changes, square_mask().size]).tolist()
    labels = {
        "a.png": [{"segmentation": [], "bbox": [20, 10, 20, 20]}],
        "b.png": [{"segmentation": {"size": SHAPE, "counts": packed}}],
        "c.png": [{"segmentation": {"size": SHAPE, "counts": plain}}],
    }
    samples = one_folder(tmp_path, labels).val
    assert [sample.boxes_only for sample in samples] == [True, False, False]
    assert all(np.array_equal(sample.lesion_masks(), [square_mask()]) for sample in samples)


def test_a_frame_without_labels_is_normal(tmp_path):
    _, normal = one_folder(tmp_path, {"a.png": [OUTLINE], "b.png": []}).val
    assert normal.has_lesions
    assert normal.lesion_masks().shape == (0, *SHAPE)


def test_segments_are_known_by_name_and_say_nothing_of_lesions(tmp_path):
    categories = ("stenosis", *reversed(SEGMENTS))
    label = OUTLINE | {"category_id": categories.index("9a") + 1}
    (sample,) = one_folder(tmp_path, {"a.png": [label]}, categories=categories).val
    assert not sample.has_lesions
    assert np.array_equal(sample.segment_map(), square_mask() * (1 + SEGMENTS.index("9a")))
    assert np.array_equal(sample.vessel_mask(), square_mask())


@pytest.mark.parametrize("other", ["catheter", "no_stenosis", "Non-stenotic artery", "1"])
def test_other_classes_are_not_learned(tmp_path, other):
    labels = {"a.png": [OUTLINE, OUTLINE | {"category_id": 2}]}
    (sample,) = one_folder(tmp_path, labels, categories=("Stenosis 70-99%", other)).val
    assert (len(sample.lesions), sample.has_vessels) == (1, False)


def test_classes_that_mean_nothing_to_us_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"cannot tell what the classes \['item'\] mean"):
        one_folder(tmp_path, {"a.png": [OUTLINE]}, categories=("item",))


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        ({"segmentation": [[1, 2, 30, 40]]}, "fewer than three points"),
        ({"segmentation": [SQUARE[:-1]]}, "not a list of"),
        ({"segmentation": [[x + 500 for x in SQUARE]]}, "outside the image"),
        ({"segmentation": [[None, *SQUARE[1:]]]}, "not a number"),
        ({"bbox": [0.1, 0.1, 0.2, 0.2]}, "less than a pixel"),
        ({"bbox": [30, 30, -9, 9]}, "no width"),
        ({"segmentation": {"size": [5, 5], "counts": [25]}}, "not the size"),
        ({"segmentation": {"size": SHAPE, "counts": [500, 20]}}, "do not add up"),
        (OUTLINE | {"category_id": 7}, "category 7 is not listed"),
        ({}, "no 'bbox'"),
    ],
)
def test_a_broken_label_takes_its_frame_out_and_is_named(tmp_path, label, cause):
    dataset = one_folder(tmp_path, {"a.png": [OUTLINE], "b.png": [OUTLINE, label]})
    assert [sample.name for sample in dataset.val] == ["val/a"]
    (fault,) = faults(dataset)
    assert "b.png" in fault
    assert cause in fault


def test_missing_cut_short_and_resized_images_are_named(tmp_path):
    one_folder(tmp_path, {f"{name}.png": [OUTLINE] for name in "abcd"})
    (tmp_path / "val/b.png").unlink()
    (tmp_path / "val/c.png").write_bytes((tmp_path / "val/c.png").read_bytes()[:999])
    save(tmp_path / "val/d.png", texture(0)[:50])
    dataset = load(tmp_path)
    assert len(dataset.val) == 1
    missing, short, resized = sorted(faults(dataset))
    assert "missing" in missing
    assert "cut short" in short
    assert "the image is 128 x 50" in resized


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"images": [', "not valid JSON"), ('{"images": []}', "'categories' is missing")],
)
def test_a_broken_file_is_refused(tmp_path, text, cause):
    write(tmp_path / "train.json", text)
    with pytest.raises(DataError, match=cause):
        load(tmp_path)
