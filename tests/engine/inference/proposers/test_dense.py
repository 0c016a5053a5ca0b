import numpy as np
import pytest

from engine.inference.bundle import Thresholds
from engine.inference.proposers.dense import decode
from training.data.raster import rasterise


def lesions_of(*stretches, **thresholds):
    """Each stretch is a probability and a range of columns, at stride 2, in rows 10 to 16."""
    probability = np.full((64, 64), 0.01, np.float32)
    for value, start, end in stretches:
        probability[10:16, start:end] = value
    logits = np.log(probability / (1 - probability))[None]
    return sorted(
        decode({"masks": logits}, Thresholds(**thresholds)), key=lambda lesion: lesion.box
    )


def test_a_patch_becomes_a_lesion_whose_region_holds_just_its_pixels():
    (lesion,) = lesions_of((0.99, 5, 25))
    assert lesion.box == (10, 20, 50, 32)
    expected = np.zeros((128, 128), bool)
    expected[20:32, 10:50] = True
    assert (rasterise([np.array(lesion.region)], (128, 128)) == expected).all()


@pytest.mark.parametrize(("between", "ends"), [(0.6, [54, 100]), (0.85, [100])])
def test_lesions_that_touch_are_parted_where_the_map_dips(between, ends):
    lesions = lesions_of((0.95, 5, 25), (between, 25, 29), (0.95, 29, 50))
    assert [lesion.box[2] for lesion in lesions] == ends


def test_doubtful_and_tiny_patches_are_left_out():
    lesions = lesions_of((0.95, 2, 22), (0.6, 30, 50), (0.95, 58, 60), score=0.7, min_area_px=80)
    assert [lesion.box[0] for lesion in lesions] == [4]
