"""What the shipped model does on real angiograms. Losing any of this is a regression."""

import numpy as np
import pytest

import angionode
from training.data.coco import read_coco
from training.data.reading import Gathering, visible_files
from training.evaluation.lesions import union
from training.evaluation.masks import pixel_f1


def test_arcade_validation_frames_keep_their_score(data):
    folder = data / "arcade" / "stenosis" / "val"
    reading = Gathering(folder, visible_files(folder), folder.name)
    read_coco(reading)
    samples = sorted((sample for _, sample in reading.frames), key=lambda x: x.name)[::5]
    scores = [
        pixel_f1(union(angionode.analyze(x.path).lesions, x.shape), x.lesion_masks().any(0))
        for x in samples
    ]
    assert len(scores) == 40
    assert np.mean(scores) > 0.56


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("rca_ecg", "analysed"),
        ("ge_phantom_calibrated", "analysed"),
        *((name, "skipped") for name in ("balloon_biplane_a", "balloon_biplane_b")),
        *((name, "skipped") for name in ("ventriculogram", "head_j2k_10bit")),
        *((f"cerebral_{name}", "skipped") for name in ("j2k", "jpeg_extended", "jpegls")),
    ],
)
def test_each_vendor_sample_has_its_right_outcome(data, name, status):
    analysis = angionode.analyze(data / "xa" / f"{name}.dcm")
    assert analysis.status == status
    if status == "analysed":
        assert bool(analysis.calibration) == name.endswith("calibrated")


@pytest.mark.parametrize("name", ["p2_run2", "p2_run3"])
def test_the_proximal_lad_lesion_is_reported_in_both_views(data, name):
    lesions = angionode.analyze(data / "cine" / f"{name}.dcm").lesions
    assert any(x.site == "proximal LAD" and 30 <= x.ds_percent < 50 for x in lesions)


@pytest.mark.parametrize(
    ("name", "artery"), [("p3_run1", "RCA"), ("p3_run3", "LAD"), ("p3_run5", "RCA")]
)
def test_a_clear_artery_is_seen_and_has_no_lesion(data, name, artery):
    analysis = angionode.analyze(data / "cine" / f"{name}.dcm")
    assert (analysis.lesions, artery in analysis.arteries) == ((), True)
