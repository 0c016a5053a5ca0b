import numpy as np
import pytest

from engine.measure import Unmeasurable, measure
from engine.measure.route import stretch_between
from engine.simulator.tubes import Tube

BOX = (76, 84, 116, 108)


@pytest.mark.parametrize("angle", [0.7, 1.2, np.pi / 2, 2.3])
@pytest.mark.parametrize("span", [(-200, 200), (0, 200)], ids=["crossing", "branch"])
@pytest.mark.parametrize("diameter", [6, 11])
def test_the_centreline_stays_in_its_vessel(picture, tube, segment, angle, span, diameter):
    other = tube(0, diameter, angle, through=130 + 96j, span=span)
    found = measure(picture(tube(60), other), BOX, segment)
    x, y = np.array(found.centreline).T
    assert np.abs(y - 96).max() < 3
    assert x.max() > 155
    assert found.ds_percent == pytest.approx(60, abs=3)


def test_a_vessel_alongside_is_not_part_of_the_lumen(picture, tube, segment):
    found = measure(picture(tube(60), tube(0, 14, through=96 + 113j)), BOX, segment)
    assert found.reference_px == pytest.approx(12, abs=0.5)
    assert found.ds_percent == pytest.approx(60, abs=4)


def test_the_region_says_which_vessel_is_meant(picture, tube, segment):
    angle = np.linspace(-0.6, np.pi + 0.6, 600)
    radius = 6 * (1 - 0.55 * np.exp(-(((angle - np.pi / 2) / 0.2) ** 2)))
    bend = Tube(96 + 70j + 60 * np.exp(1j * angle), radius, np.full(600, 0.045))
    frame = picture(bend, tube(0, 9, np.pi / 2, through=96 + 100j, span=(-100, 10)))
    outline = bend.part(110, 490).outline()
    box = outline.real.min(), outline.imag.min(), outline.real.max(), outline.imag.max()
    region = tuple(zip(outline.real, outline.imag, strict=True))
    found = measure(frame, box, segment, region=region)
    assert found.ds_percent == pytest.approx(55, abs=3)
    assert found.mld_point == pytest.approx((96, 130), abs=2)


def test_the_network_is_called_once_for_an_ordinary_vessel(picture, tube, segment):
    crops = []
    measure(picture(tube(50)), BOX, lambda crop: crops.append(crop) or segment(crop))
    assert len(crops) == 1


def test_a_twig_in_the_middle_of_a_large_box_is_passed_over(picture, tube, segment):
    twig = tube(0, 3.5, np.pi / 2, through=96 + 76j, span=(0, 100))
    found = measure(picture(tube(50, through=96 + 76j), twig), (30, 50, 162, 142), segment)
    assert found.reference_px == pytest.approx(12, abs=0.5)


def test_two_clicks_follow_a_bend_and_need_a_vessel_between_them(picture, segment):
    angle = np.linspace(-0.6, np.pi + 0.6, 600)
    radius = 6 * (1 - 0.55 * np.exp(-(((angle - np.pi / 2) / 0.2) ** 2)))
    frame = picture(Tube(96 + 70j + 60 * np.exp(1j * angle), radius, np.full(600, 0.045)))
    region = stretch_between(frame, ((150, 92), (42, 92)), segment, 1)
    box = (*np.min(region, axis=0), *np.max(region, axis=0))
    found = measure(frame, box, segment, region=region)
    assert found.ds_percent == pytest.approx(55, abs=3)
    assert found.mld_point == pytest.approx((96, 130), abs=2)
    with pytest.raises(Unmeasurable):
        stretch_between(frame, ((80, 20), (110, 70)), segment, 1)
