import numpy as np
import pytest
from PIL import Image

from dicom_node.reading.source import open_source
from engine.pictures import picture_shape, read_image
from harness.xa import textured


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_training_and_analyze_see_a_turned_picture_alike(tmp_path, suffix, orientation, turns):
    stored, exif, path = textured()[0], Image.Exif(), tmp_path / f"frame.{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(stored).save(path, exif=exif, **{"quality": 100} if suffix == "jpg" else {})
    frame = read_image(path)
    assert np.array_equal(frame, open_source(path).run.frames[0])
    assert picture_shape(path) == frame.shape
    np.testing.assert_allclose(frame, np.rot90(stored, turns) / 255, atol=0.02)
