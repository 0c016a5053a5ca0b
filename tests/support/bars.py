"""Small frames with dark slanted bars, each labelled as a lesion and as a vessel."""

import numpy as np
from PIL import Image

from training.data import Sample
from training.data.raster import rasterise

BAR = np.array([(0, 0), (12, 0), (32, 24), (20, 24)], float)


def bar_sample(path, corners, shape=(96, 128)):
    regions = tuple((BAR + corner,) for corner in corners)
    dark = rasterise([polygon for (polygon,) in regions], shape)
    noise = np.random.default_rng(0).normal(0, 3, shape)
    Image.fromarray((np.where(dark, 40, 170) + noise).astype(np.uint8)).save(path)
    return Sample(path, path.stem, shape, lesions=regions, vessels=regions)
