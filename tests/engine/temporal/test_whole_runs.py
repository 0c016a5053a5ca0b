"""A run is decided from all its frames. The seeds are not those that anything was tuned on."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from engine.findings import Analysis
from engine.findings.run import Run
from engine.findings.shapes import fill, middle
from engine.images import outline
from engine.inference.bundle import Thresholds
from engine.pipeline import Engine
from engine.simulator import simulate_run
from engine.temporal.deciding import decide
from engine.temporal.motion import Motion
from engine.temporal.observing import Look, look_at
from engine.temporal.suspects import other_limbs

SEED = 3_000_002


@pytest.fixture(scope="module")
def engine():
    return Engine()


@cache
def simulated(case="plain", ds_percent=60):
    return simulate_run(SEED, frames=18, case=case, ds_percent=ds_percent)


@pytest.fixture(scope="module")
def plain(engine):
    return engine.analyse(simulated().run)


def truth_of(lesion, **which):
    return simulated(**which).truth[lesion.frame_index].lesions[0]


def test_a_lesion_is_followed_through_the_beat(plain):
    (lesion,) = plain.lesions
    assert len(lesion.observations) >= 7
    for seen in lesion.observations:
        assert np.hypot(*np.subtract(seen.point, truth_of(seen).mld_point)) < 6
    low, high = lesion.ds_interval
    assert high - low < 12
    assert low < lesion.ds_percent < high
    assert lesion.ds_percent == pytest.approx(60, abs=4)
    assert plain.key_index == lesion.frame_index
    assert Analysis.from_json(plain.to_json()) == plain


def test_the_figures_are_those_of_the_outline_drawn(plain):
    measured = plain.lesions[0].measurement
    count, curve = len(measured.lumen) // 2, measured.curve
    widths = np.hypot(*np.subtract(measured.lumen[:count], measured.lumen[: count - 1 : -1]).T)
    assert widths == pytest.approx(curve.diameter_px, abs=0.03)
    assert widths.min() == pytest.approx(measured.mld_px, abs=0.03)
    assert np.hypot(*np.subtract(measured.mld_point, truth_of(plain.lesions[0]).mld_point)) < 4


def test_the_curve_runs_downstream_and_its_reference_never_widens(plain):
    measured, true = plain.lesions[0].measurement, truth_of(plain.lesions[0])
    first, last = (
        np.hypot(*(true.centreline - point).T).argmin() for point in measured.centreline[::40][:2]
    )
    assert first < last
    assert (np.diff(measured.curve.reference_px) <= 0).all()
    assert measured.proximal_reference_px >= measured.reference_px >= measured.distal_reference_px


def test_what_spoils_two_frames_decides_nothing(engine, plain):
    lesion, frames = plain.lesions[0], list(simulated().run.frames)
    spoilt = [lesion.frame_index, next(x.frame_index for x in lesion.observations[1:])]
    for index in spoilt:
        x, y = map(round, simulated().truth[index].lesions[0].mld_point)
        shadow = cv2.circle(np.zeros_like(frames[index]), (x, y), 9, 0.35, cv2.FILLED)
        frames[index] = frames[index] * np.exp(-cv2.GaussianBlur(shadow, (0, 0), 1.5))
    (again,) = engine.analyse(replace(simulated().run, frames=frames)).lesions
    assert again.ds_percent == pytest.approx(lesion.ds_percent, abs=3)
    assert again.frame_index not in spoilt


def test_a_narrowing_in_one_frame_is_no_lesion_but_that_frame_alone_shows_it(engine):
    healthy = simulated(ds_percent=1).run
    frames = [*healthy.frames[:9], simulated().run.frames[9], *healthy.frames[10:]]
    assert engine.analyse(replace(healthy, frames=frames)).lesions == ()
    (lesion,) = engine.analyse(replace(healthy, frames=frames), frame_index=9).lesions
    assert ([x.frame_index for x in lesion.observations], lesion.ds_interval) == ([9], None)


@pytest.mark.parametrize(("before", "after"), [(-1, 0), (1, 0), (7, 2), (40, 90)])
def test_empty_frames_added_or_cut_change_no_finding(engine, before, after):
    frames = list(simulated().run.frames)
    changed = frames[:1] * before + frames[max(-before, 0) :] + frames[:1] * after
    (expected,), (found,) = (engine.analyse(Run(x)).lesions for x in (frames, changed))
    assert (found.measurement, found.frame_index) == (
        expected.measurement,
        expected.frame_index + before,
    )


@pytest.mark.parametrize("ink", [0, 1])
def test_a_burned_in_ecg_changes_no_finding(engine, plain, ink):
    x = np.arange(512)
    trace = np.column_stack([x, 470 - 60 * (x % 90 == 40) + 6 * np.sin(x / 7)]).astype(np.int32)
    frames = [
        cv2.polylines(frame.copy(), [trace[: 28 * (n + 1)]], False, ink, 2)
        for n, frame in enumerate(simulated().run.frames)
    ]
    (lesion,) = engine.analyse(replace(simulated().run, frames=frames)).lesions
    assert lesion.ds_percent == pytest.approx(plain.lesions[0].ds_percent, abs=1)


@pytest.mark.parametrize("case", ["bifurcation", "diaphragm"])
def test_a_lesion_in_a_hard_place_is_measured_rightly(engine, case):
    assert engine.analyse(simulated(case).run).lesions[0].ds_percent == pytest.approx(60, abs=6)


def test_a_pale_wide_lumen_gets_its_area_from_its_density(engine):
    analysis = engine.analyse(simulated("oval", 35).run)
    measured, true = (
        analysis.lesions[0].measurement,
        truth_of(analysis.lesions[0], case="oval", ds_percent=35),
    )
    assert true.area_stenosis_percent > 70
    assert measured.densitometric_area_stenosis_percent == pytest.approx(
        true.area_stenosis_percent, abs=8
    )


@pytest.mark.parametrize(
    ("gaps", "kind", "reason"), [(5, "possible occlusion", "gap"), (1, "unmeasured", "no vessel")]
)
def test_frames_without_a_vessel_do_not_outvote_a_gap(engine, gaps, kind, reason):
    still = engine._still(simulated().run, 9)
    film = replace(
        still,
        frames=dict.fromkeys(range(1, 10), still.frames[9]),
        surveys=dict.fromkeys(range(1, 10), still.surveys[9]),
        motion=Motion(dict.fromkeys(range(1, 10), still.motion.shifts[9])),
    )
    looks = {n: Look("gap" if n <= gaps else "no vessel") for n in film.frames}
    (lesion,) = decide(film, engine.propose(still.frames[9])[0], looks)
    assert (lesion.kind, lesion.reason) == (kind, reason)


def test_an_occlusion_is_shown_at_its_gap_however_long_the_suspect_place_is(engine):
    run = simulated("gap").run
    still = engine._still(run, 9)
    true = simulated("gap").truth[9].lesions[0].mld_point
    film = replace(
        still,
        frames=dict.fromkeys((9, 10), still.frames[9]),
        motion=Motion(dict.fromkeys((9, 10), still.motion.shifts[9])),
    )
    x0, y0, x1, y1 = (suspect := engine.propose(still.frames[9])[0]).box
    look = look_at(film, 9, suspect.box, suspect.region, engine.segment_lumen)
    lopsided = replace(suspect, box=(x0, y0, x1 + 120, y1 + 120))
    (lesion,) = decide(film, lopsided, {9: look, 10: look})
    assert lesion.kind == "possible occlusion"
    for point in lesion.points.values():
        assert math.dist(point, true) < 12


@pytest.mark.parametrize(("limb_px", "count"), [(0, 0), (60, 1)])
def test_the_other_limb_of_a_fork_is_a_suspect_too(engine, limb_px, count):
    film = engine._still(simulated().run, 9)
    (lesion,) = engine.analyse(simulated().run, 9).lesions
    one, other = np.array(lesion.measurement.mld_line)
    tip = one + limb_px * (other - one) / math.dist(one, other)
    covered = fill(lesion.region, 512, 512).astype(np.uint8)
    cv2.line(covered, np.int32(one), np.int32(tip), 1, 12)
    suspect = replace(lesion, region=outline(covered))
    limbs = other_limbs(film, Thresholds(), suspect, lesion)
    assert len(limbs) == count
    assert all(math.dist(middle(limb.box), tip) < 30 for limb in limbs)
