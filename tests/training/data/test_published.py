"""The Kemerovo set and CADICA, in their published layouts."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sets import save, square_mask, texture, write, write_voc
from training.data import load

BOX = ("Stenosis", "box", np.array([[20, 10], [40, 30]]))
seeded = settings(derandomize=True, deadline=None, max_examples=6, database=None)


def assert_split_by_patient(dataset, patients):
    splits = [{x.patient for x in split} for split in (dataset.train, dataset.val, dataset.test)]
    assert all(splits)
    assert sum(map(len, splits)) == len(set.union(*splits)) == patients


def cadica_video(folder, patient, video, lines, seed):
    """`lines` holds each frame's ground truth, or None."""
    place = folder / "selectedVideos" / f"p{patient}" / f"v{video}"
    for frame, text in enumerate(lines, 11):
        name = f"p{patient}_v{video}_{frame:05}"
        save(place / "input" / f"{name}.png", texture(10 * seed + frame))
        if text is not None:
            write(place / "groundtruth" / f"{name}.txt", text)
    return place


@seeded
@given(st.sets(st.integers(1, 99), min_size=4, max_size=8), st.booleans())
def test_kemerovo_is_split_by_patient_whatever_its_folders_say(
    tmp_path_factory, patients, by_frame
):
    folder = tmp_path_factory.mktemp("kemerovo")
    for seed, (patient, run) in enumerate(itertools.product(patients, (1, 2))):
        place = folder / (("train", "test")[run - 1] if by_frame else "dataset")
        name = f"14_{patient:03}_{run}_0016"
        save(place / f"{name}.bmp", texture(seed))
        write_voc(place / f"{name}.xml", f"{name}.bmp", [BOX])
    dataset = load(folder)
    assert_split_by_patient(dataset, len(patients))
    assert len(dataset.train + dataset.val + dataset.test) == 2 * len(patients)
    assert (dataset.name, dataset.train[0].all_marked) == ("Kemerovo", False)


@seeded
@given(st.sets(st.integers(1, 42), min_size=4, max_size=8))
def test_cadica_is_split_by_patient(tmp_path_factory, patients):
    folder = tmp_path_factory.mktemp("cadica")
    for seed, (patient, video) in enumerate(itertools.product(patients, (1, 2))):
        cadica_video(folder, patient, video, ["20 10 20 20 p50_70\n" if video == 1 else None], seed)
    assert_split_by_patient(load(folder), len(patients))


@pytest.mark.parametrize(("classes", "mild"), [([], 0), (["p0_20=lesion"], 1)])
def test_cadica_grades_and_frames_without_a_file(tmp_path, classes, mild):
    two = "20 10 20 20 p90_98\r\n60 50 9 9 p100\r\n"
    cadica_video(tmp_path, 1, 1, [None, two, "20 10 20 20 p0_20"], 0)
    normal = cadica_video(tmp_path, 1, 2, [None, None], 1)
    write(normal / "p1_v2_selectedFrames.txt", "p1_v2_00012\n")
    save(tmp_path / "nonselectedVideos/p1/v3/input/p1_v3_00001.png", texture(99))
    dataset = load(tmp_path, classes)
    frames = {x.path.stem: x for x in dataset.train + dataset.val + dataset.test}
    counts = {name: len(sample.lesions) for name, sample in frames.items()}
    assert counts == {"p1_v1_00012": 2, "p1_v1_00013": mild, "p1_v2_00012": 0}
    assert np.array_equal(frames["p1_v1_00012"].lesion_masks()[0], square_mask())
