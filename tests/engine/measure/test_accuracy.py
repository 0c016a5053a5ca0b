from dataclasses import replace

import cv2
import numpy as np
import pytest

from engine.measure import measure
from engine.simulator import VesselRanges, simulate_vessel

BOX = (72, 72, 120, 120)
SEEDS = range(2_900_000, 2_900_024)


@pytest.fixture(scope="module")
def lesions():
    ranges = VesselRanges(branch_chance=0.3, crossing_chance=0.2)
    return [simulate_vessel(seed, ranges) for seed in SEEDS]


def mean_errors(lesions, segment, change=lambda frame: frame, **options):
    errors = []
    for lesion in lesions:
        found = measure(change(lesion.frame), lesion.truth.box, segment, **options)
        truth = lesion.truth
        errors.append((found.mld_px - truth.mld_px, found.ds_percent - truth.ds_percent))
    return np.abs(errors).mean(axis=0)


def jpeg(frame):
    _, data = cv2.imencode(".jpg", np.uint8(frame * 255), [cv2.IMWRITE_JPEG_QUALITY, 80])
    return cv2.imdecode(data, cv2.IMREAD_GRAYSCALE).astype(np.float32) / 255


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda x: x, id="plain"),
        pytest.param(lambda x: x**0.5, id="gamma"),
        pytest.param(lambda x: np.clip(1 + 0.4 * np.log(x + 1e-3), 0, 1), id="logarithmic"),
        pytest.param(lambda x: x * np.linspace(0.4, 1, 256, dtype=np.float32), id="sloping"),
        pytest.param(lambda x: np.clip(2 * x - cv2.GaussianBlur(x, (0, 0), 3), 0, 1), id="sharp"),
        pytest.param(jpeg, id="jpeg"),
    ],
)
def test_mld_and_ds_are_right_however_the_image_was_processed(lesions, segment, change):
    mld, ds = mean_errors(lesions, segment, change)
    assert mld < 0.35
    assert ds < 3


def test_auto_contrast_does_not_narrow_a_vessel(picture, tube, segment):
    frame = picture(tube(60))
    found = measure((frame - frame.min()) / np.ptp(frame), BOX, segment)
    assert found.reference_px == pytest.approx(12, abs=0.3)
    assert found.mld_px == pytest.approx(4.8, abs=0.3)


def test_the_fit_beats_the_papers_rule(lesions, segment):
    baseline = mean_errors(lesions, segment, method="skeleton")
    assert (mean_errors(lesions, segment) < baseline).all()
    assert (baseline < [1, 10]).all()


def test_healthy_tubes_read_as_healthy(segment):
    ranges = VesselRanges(ds_percent=(0, 0), branch_chance=0.5)
    tubes = [simulate_vessel(seed, ranges) for seed in SEEDS]
    ds = [measure(x.frame, x.truth.box, segment).ds_percent for x in tubes]
    assert min(ds) >= 0
    assert np.mean(ds) < 8
    assert max(ds) < 20


@pytest.mark.parametrize(("x_zoom", "y_zoom"), [(1, 1), (2, 2), (3, 3), (8, 8), (1, 2), (2, 1)])
def test_figures_follow_the_size_and_shape_of_pixels(picture, tube, segment, x_zoom, y_zoom):
    frame = picture(tube(60, angle=0.6))
    frame = cv2.resize(frame, None, fx=x_zoom, fy=y_zoom, interpolation=cv2.INTER_CUBIC)
    box = tuple(np.multiply(BOX, [x_zoom, y_zoom] * 2))
    found = measure(frame, box, segment, pixel_aspect=x_zoom / y_zoom)
    assert found.ds_percent == pytest.approx(60, abs=2.5)
    assert found.reference_px / x_zoom == pytest.approx(12, abs=0.3)
    assert found.length_px / x_zoom == pytest.approx(30, abs=5)
    assert np.divide(found.mld_point, [x_zoom, y_zoom]) == pytest.approx([96, 96], abs=1.5)


def test_the_outline_lies_on_the_walls(picture, tube, segment):
    found = measure(picture(tube(50, through=96 + 96.3j)), BOX, segment)
    x, y = np.array(found.lumen).T
    healthy = y[np.abs(x - 96) > 24]
    assert np.median(healthy[healthy < 96]) == pytest.approx(90.3, abs=0.15)
    assert np.median(healthy[healthy > 96]) == pytest.approx(102.3, abs=0.15)
    assert x.min() < 50 and x.max() > 142
    assert np.hypot(*np.subtract(*found.mld_line)) == pytest.approx(found.mld_px, abs=0.015)
    curve = found.curve
    at_mld = np.interp(curve.mld_position_px, curve.position_px, curve.diameter_px)
    assert at_mld == pytest.approx(found.mld_px, abs=0.015)


def test_the_reference_is_interpolated_along_a_taper(picture, tube, segment):
    straight = tube(50)
    taper = 1 - 0.003 * (straight.path.real - 96)
    found = measure(picture(replace(straight, radius_px=straight.radius_px * taper)), BOX, segment)
    assert found.reference_px == pytest.approx(12, abs=0.25)
    assert np.ptp(found.curve.reference_px) > 4


def test_a_box_shorter_than_the_lesion_still_finds_healthy_vessel(picture, tube, segment):
    found = measure(picture(tube(50, half_length=45)), (90, 90, 102, 102), segment)
    assert found.ds_percent == pytest.approx(50, abs=3)


def test_a_tighter_lesion_outside_the_box_is_left_alone(picture, tube, segment):
    mild, tight = tube(40), tube(75, through=150 + 96j, span=(-254, 146))
    both = replace(mild, radius_px=np.minimum(mild.radius_px, tight.radius_px))
    assert measure(picture(both), BOX, segment).ds_percent == pytest.approx(40, abs=3)


def test_a_branch_is_not_held_to_its_parents_diameter(picture, tube, segment):
    branch = tube(50, 10, through=112 + 96j)
    parent = np.interp(branch.path.real, [80, 88], [9, 0])
    frame = picture(replace(branch, radius_px=np.maximum(branch.radius_px, parent)))
    assert measure(frame, (92, 84, 132, 108), segment).reference_px < 14


@pytest.mark.parametrize("slant", [0.2, 0.6, 1.2])
def test_the_diaphragms_edge_does_not_pinch_a_healthy_vessel(picture, tube, segment, slant):
    y, x = np.mgrid[-96:96, -96:96]
    frame = picture(tube()) * np.exp(-0.35 * (1 + np.tanh((x + slant * y) / 2))).astype(np.float32)
    sharpened = np.clip(1.7 * frame - 0.7 * cv2.GaussianBlur(frame, (0, 0), 3), 0, 1)
    assert measure(sharpened, BOX, segment).ds_percent < 15
