import json
import math

import numpy as np
import pytest

from training.data import DataError
from training.evaluation import FORMAT, RESULT_FILE
from training.evaluation.compare import compare_runs
from training.evaluation.statistics import means


def test_the_interval_of_a_mean_is_about_two_standard_errors_each_way():
    estimate = means([{"x": x} for x in [0.0, 1.0] * 200])["x"]
    assert (estimate.low, estimate.high) == pytest.approx((0.451, 0.549), abs=0.006)


def test_undefined_figures_are_left_out_and_counted():
    found = means([{"x": 1, "y": math.nan}, {"x": math.nan}, {"x": 3}])
    assert (found["x"].value, found["x"].frames) == (2, 2)
    assert str(found["y"]) == "undefined"


def result(folder, scores, version=FORMAT):
    folder.mkdir(parents=True)
    frames = {"reported": {name: {"f1": score} for name, score in scores}}
    (folder / RESULT_FILE).write_text(json.dumps({"format": version, "frames": frames}))
    return folder


def test_eight_gains_in_eight_frames_have_the_exact_p_with_seeds_averaged(tmp_path):
    base = np.linspace(0.1, 0.8, 8)
    first = result(tmp_path / "a", [*zip("abcdefgh", base, strict=True), ("i", None)])
    for seed, gain in enumerate((1.0, 1.2)):
        scores = [*zip("hgfedcba", gain * base[::-1], strict=True), ("i", 0.0)]
        result(tmp_path / "b" / str(seed), scores)
    found = compare_runs(first, tmp_path / "b")["reported f1"]
    assert (found.p, found.gain.value, found.gain.frames) == pytest.approx((2 / 256, 0.045, 8))
    assert compare_runs(first, first / RESULT_FILE)["reported f1"].p == 1


@pytest.mark.parametrize(
    ("frame", "version", "cause"), [("b", FORMAT, "different frames"), ("a", 99, "has format 99")]
)
def test_results_that_cannot_be_paired_are_refused(tmp_path, frame, version, cause):
    first, second = (
        result(tmp_path / "a", [("a", 1)]),
        result(tmp_path / "b", [(frame, 1)], version),
    )
    with pytest.raises(DataError, match=cause):
        compare_runs(first, second)
