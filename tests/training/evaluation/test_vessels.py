from pathlib import Path

import numpy as np
import pytest

from engine.arteries import SEGMENTS
from training.data import Sample
from training.data.raster import rasterise, rectangle
from training.evaluation.vessels import (
    STRETCH_PX,
    Naming,
    confusion,
    name_stretches,
    score_lumen,
    summarise_names,
)

BARS = ((rectangle(20, 100, 490, 110),), (rectangle(200, 150, 210, 500),))
SAMPLE = Sample(
    Path("a.png"),
    "a",
    (512, 512),
    vessels=BARS,
    segments=(SEGMENTS.index("7"), SEGMENTS.index("2")),
)
FRAME = 1 - SAMPLE.vessel_mask()


def test_each_segment_is_asked_about_through_a_lesion_sized_stretch_of_itself():
    def name_by_label(frame, regions):
        for region in regions:
            assert STRETCH_PX / 2 <= np.ptp(region, axis=0).max() <= STRETCH_PX + 1
            (label,) = np.unique(SAMPLE.segment_map()[rasterise([region], frame.shape)])
            yield None, (SEGMENTS[label - 1],)

    found = name_stretches(SAMPLE, FRAME, name_by_label)
    assert found == [Naming("7", None, ("7",)), Naming("2", None, ("2",))]


def test_right_is_a_share_of_those_named():
    frames = [
        [Naming("7", "LAD", ("7",)), Naming("9a", "LAD", ("9", "9a")), Naming("11", "LAD", ("6",))],
        [Naming("16b", None, ())],
    ]
    assert {name: x.value for name, x in summarise_names(frames).items()} == pytest.approx(
        {
            "arteries_named": 0.75,
            "arteries_right": 2 / 3,
            "segments_named": 0.5,
            "segments_right": 0.5,
            "segments_or_pairs_named": 0.75,
            "segments_or_pairs_right": 2 / 3,
        }
    )
    assert confusion(frames) == {"LAD": {"LAD": 2}, "RCA": {"unnamed": 1}, "circumflex": {"LAD": 1}}


def test_a_perfect_lumen_scores_one_and_a_blank_one_zero():
    perfect = score_lumen(SAMPLE, FRAME, lambda crop: 1 - crop)
    assert (perfect["f1"], perfect["cl_dice"], perfect["hd95_px"]) == (1, 1, 0)
    assert score_lumen(SAMPLE, FRAME, np.zeros_like)["f1"] == 0
