import csv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from dicom_node.reading.source import open_source
from engine.findings.run import LazyFrames, Run
from engine.simulator import simulate_run
from engine.temporal.beat import Beat, choose_beat


def choose(run, threads=1):
    with ThreadPoolExecutor(threads) as pool:
        return choose_beat(run, pool)


@cache
def simulated(seed):
    return simulate_run(seed, frames=40, size=256)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("with_ecg", [True, False])
def test_the_key_frame_is_filled_and_in_diastole(seed, with_ecg):
    truth = simulated(seed)
    beat = choose(truth.run if with_ecg else replace(truth.run, r_waves=()))
    assert truth.filling[beat.key] > 0.95
    assert truth.contraction[beat.key] < 0.2
    assert beat.key in beat.read
    assert len(beat.read) == 9
    assert all(truth.filling[index] > 0.6 for index in beat.read)
    assert np.ptp([truth.contraction[index] for index in beat.read]) > 0.8


@pytest.mark.parametrize("r_wave", [17, 21, 24])
def test_an_r_wave_decides_between_equal_frames(r_wave):
    frames = list(simulated(0).run.frames)
    frames[12:29] = [frames[20]] * 17
    assert choose(Run(frames, 66.7, (2, r_wave))).key == r_wave


def test_an_r_wave_before_the_contrast_arrives_is_not_chosen():
    truth = simulated(1)
    assert truth.filling[choose(replace(truth.run, r_waves=(2,))).key] > 0.95


def test_a_smeared_frame_loses_to_a_sharp_one():
    run = replace(simulated(2).run, r_waves=())
    frames, best = list(run.frames), choose(run).key
    frames[best] = cv2.blur(frames[best], (5, 5))
    assert choose(replace(run, frames=frames)).key != best


@pytest.mark.parametrize("fault", ["black", "white", "noisy"])
def test_badly_exposed_first_frames_do_not_mislead(fault):
    truth = simulated(3)
    frames = list(truth.run.frames)
    noise = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    bad = {"black": 0 * noise, "white": 0 * noise + 1, "noisy": frames[0] + 0.08 * noise}[fault]
    frames[:2] = [bad, bad]
    beat = choose(replace(truth.run, frames=frames))
    assert truth.filling[beat.key] > 0.95


@pytest.mark.parametrize(("gain", "offset"), [(0.02, 0.0), (0.3, 0.6), (1.4, -0.1)])
def test_the_grey_scale_and_the_number_of_threads_do_not_matter(gain, offset):
    run = simulated(0).run
    changed = replace(run, frames=[frame * gain + offset for frame in run.frames])
    assert choose(changed, threads=3) == choose(run)


@pytest.mark.parametrize("frame_ms", [None, 0.01, 33.3, 5000])
def test_a_long_run_is_sampled_and_a_short_injection_in_it_is_found(frame_ms):
    truth, decoded = simulated(1), []

    def source(index):
        return int(np.clip((index - 700) // 2, 0, 39))

    def decode(index):
        decoded.append(index)
        return truth.run.frames[source(index)]

    beat = choose(Run(LazyFrames(1000, decode), frame_ms))
    assert truth.filling[source(beat.key)] > 0.9
    assert len(set(decoded)) == len(decoded) <= 400


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (64, 64)])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_blank_run_gets_a_frame_alone(shape, count):
    run = Run([np.zeros(shape, np.float32)] * count, r_waves=(99,))
    assert choose(run) == Beat.of_one(count // 2)


def test_real_runs_get_well_filled_frames(data):
    with (data / "cine" / "key_frames.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    misses = [
        row["file"]
        for row in rows
        if str(choose(open_source(data / "cine" / row["file"]).run).key + 1)
        not in row["well_filled_frames"].split(",")
    ]
    assert len(misses) <= len(rows) // 19


@pytest.mark.parametrize("with_ecg", [True, False])
def test_a_real_run_is_read_at_an_r_wave_whether_or_not_it_is_told_of_them(data, with_ecg):
    run = open_source(data / "xa" / "rca_ecg.dcm").run
    beat = choose(run if with_ecg else replace(run, r_waves=()))
    assert min(abs(beat.key - index) for index in run.r_waves[1:]) <= 2
