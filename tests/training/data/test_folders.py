import numpy as np
import pytest

from tests.support.sets import SHAPE, save, square_mask, texture
from training.data import DataError, load


def bar(length):
    mask = np.zeros(SHAPE, bool)
    mask[60:66, 5 : 5 + length] = True
    return mask


def one_frame(folder, masks):
    save(folder / "val/images/a.jpg", texture(0))
    for name, mask in masks.items():
        save(folder / "val" / name, mask)
    return load(folder).val[0]


def test_lesions_and_vessels_come_from_their_own_folders(tmp_path):
    lesions = square_mask() | bar(20)
    sample = one_frame(tmp_path, {"lesions/a.png": lesions, "vessels/a_mask.png": bar(99) * 255})
    assert np.array_equal(sample.lesion_masks(), [square_mask(), bar(20)])
    assert np.array_equal(sample.vessel_mask() >= 0.5, bar(99))
    assert not sample.has_segments


@pytest.mark.parametrize(("length", "is_lesion"), [(20, True), (100, False)])
def test_plain_masks_are_known_by_their_size(tmp_path, length, is_lesion):
    sample = one_frame(tmp_path, {"masks/a.png": bar(length) * 255})
    assert (sample.has_lesions, sample.has_vessels) == (is_lesion, not is_lesion)


def test_a_jpeg_mask_gains_no_lesions_from_its_ringing(tmp_path):
    sample = one_frame(tmp_path, {"lesions/a.jpg": square_mask() * 255})
    assert np.array_equal(sample.lesion_masks(), [square_mask()])


def test_an_empty_mask_is_a_normal_frame(tmp_path):
    assert one_frame(tmp_path, {"lesions/a.png": np.zeros(SHAPE)}).lesions == ()


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        ({"masks/a.png": bar(55)}, "rename it to lesions/ or vessels/"),
        ({"lesions/a.png": ~square_mask()}, "the background must be 0"),
        ({"lesions/a.png": square_mask()[:50]}, "not the size of its image"),
        ({"lesions/b.png": square_mask()}, "no image has this mask's name"),
        ({}, "holds no labelled frames"),
    ],
)
def test_masks_that_could_be_misread_are_refused(tmp_path, masks, cause):
    with pytest.raises(DataError, match=cause):
        one_frame(tmp_path, masks)
