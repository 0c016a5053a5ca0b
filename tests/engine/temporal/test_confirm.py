import numpy as np
import pytest

from engine.findings import Lesion
from engine.findings.run import Run
from engine.measure import Unmeasurable
from engine.simulator import simulate_frame, simulate_run
from engine.temporal.confirm import confirm
from engine.temporal.follow import follow, vessel_map
from engine.temporal.key_frame import KeyFrame
from harness.findings import lesion_at

KEY = KeyFrame(6, (5, 7, 4, 8, 9))


@pytest.fixture(scope="module")
def beating():
    return simulate_run(1, frames=13, frame_ms=133.3)


def reading(ds, reference_px=10):
    return lesion_at(0, 0, ds, reference_px).measurement


def confirmed(beating, in_key_frame, later, *, key=KEY, run=None):
    """Confirm the simulated lesion, where measuring it gives each of `later` in turn."""
    true, readings, boxes = beating.truth[6].lesions[0], iter(later), []
    region, reason = tuple(map(tuple, true.region)), None if in_key_frame else "gap"
    lesion = Lesion(true.box, 0.9, region, KEY.index, in_key_frame, reason)

    def measure(frame, box, region):
        boxes.append(box)
        if (result := next(readings)) is None:
            raise Unmeasurable("overlap")
        return result

    run = run or beating.run
    return confirm([lesion], run, key, run.frames[key.index], measure, 30), boxes


def test_a_lasting_lesion_is_measured_where_it_has_moved_to(beating):
    (lesion,), boxes = confirmed(beating, reading(60), [reading(55), reading(63)])
    assert {x.frame_index: x.ds_percent for x in lesion.observations} == pytest.approx(
        {5: 55, 6: 60, 7: 63}
    )
    assert lesion.measurement == reading(60)
    for index, box in zip((5, 7), boxes, strict=True):
        assert box == pytest.approx(beating.truth[index].lesions[0].box, abs=3)


@pytest.mark.parametrize(
    ("key_ds", "later", "stays"),
    [
        (60, [10, 12, 8, 15], False),
        (60, [10, 12, 55, 15], False),
        (60, [10, None, None, 15], False),
        (60, [10, 12, 55, 58], True),
        (60, [10, None, None, None], True),
        (60, [None] * 4, True),
        (33, [27, 26], True),
    ],
)
def test_a_lesion_is_dropped_only_if_gone_from_most_readings(beating, key_ds, later, stays):
    later = [None if ds is None else reading(ds) for ds in later]
    assert bool(confirmed(beating, reading(key_ds), later)[0]) == stays


@pytest.mark.parametrize(
    ("key_ds", "later", "withheld"),
    [
        (92, [78, None, 20, None], True),
        (85, [45, 50, 48, 44], True),
        (35, [70, 72, 68, 75], True),
        (90, [35, 88, 91], False),
        (90, [45, None, None, None], False),
    ],
)
def test_a_number_that_other_frames_contradict_is_withheld(beating, key_ds, later, withheld):
    later = [None if ds is None else reading(ds) for ds in later]
    (lesion,), _ = confirmed(beating, reading(key_ds), later)
    assert lesion.measurement == (None if withheld else reading(key_ds))
    assert lesion.reason == ("inconsistent" if withheld else None)
    assert (lesion.ds_spread is None) == withheld


def test_a_vessel_of_another_calibre_is_no_evidence(beating):
    (lesion,), _ = confirmed(beating, reading(60), [reading(5, reference_px=4)] * 4)
    assert {x.frame_index: x.ds_percent for x in lesion.observations} == pytest.approx({6: 60})


def test_a_lesion_stays_when_there_is_no_other_frame_or_it_cannot_be_followed(beating):
    frames = [simulate_frame(n, "no contrast").frame for n in range(5)] * 2
    frames[6], frames[7] = beating.run.frames[6], np.zeros((512, 512), np.float32)
    for changes in ({"key": KeyFrame(6)}, {"run": Run(frames)}):
        (lesion,), boxes = confirmed(beating, reading(60), [], **changes)
        assert lesion.ds_spread is None
        assert not boxes


def test_a_lesion_without_a_number_is_left_alone(beating):
    (lesion,), boxes = confirmed(beating, None, [])
    assert lesion.observations == ()
    assert not boxes


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 1), (2, 2)])
def test_following_bridges_a_large_jump_at_any_resolution(beating, rows, columns):
    scale = np.array([columns, rows])
    before, after = (beating.truth[n].lesions[0] for n in (6, 8))
    frames = beating.run.frames[6], np.roll(beating.run.frames[8], (30, -40), (0, 1))
    maps = [vessel_map(f.repeat(rows, 0).repeat(columns, 1), columns / rows) for f in frames]
    warp = follow(*maps, tuple(before.box * np.tile(scale, 2)))
    found = (warp @ [*(before.mld_point * scale), 1])[:2] / scale
    assert found == pytest.approx(np.add(after.mld_point, (-40, 30)), abs=2)


@pytest.mark.parametrize("box", [(0, 0, 4, 4), (500, 500, 512, 512), (0, 0, 512, 512)])
def test_a_blank_place_is_not_followed(box):
    blank = vessel_map(np.zeros((512, 512), np.float32))
    assert follow(blank, blank, box) is None
