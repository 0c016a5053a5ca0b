import numpy as np
import pytest
import torch

from training.augment.pas import dynamic, static
from training.augment.pas.pool import Pool
from training.augment.pas.schemes import HcaScheme, Pas

CPU = torch.device("cpu")
TEXTURE = np.random.default_rng(0).integers(100, 140, (64, 64), np.uint8)
POINT = np.pad(np.full((1, 1), 255, np.uint8), 8)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_clahe_raises_local_contrast(rng):
    assert static.clahe(TEXTURE, rng).std() > 1.5 * TEXTURE.std()


def test_inversion_swaps_black_and_white(rng):
    assert static.inversion(np.array([[0, 55, 255]], np.uint8), rng).tolist() == [[255, 200, 0]]


def test_multiplicative_noise_grows_with_brightness(rng):
    dark, bright = (static.multiplicative_noise(np.full_like(TEXTURE, x), rng) for x in (50, 200))
    assert bright.std() == pytest.approx(4 * dark.std(), rel=0.05)
    assert bright.mean() == pytest.approx(200, abs=1)


def test_median_blur_removes_specks_and_keeps_edges(rng):
    edge = np.zeros_like(POINT)
    edge[:, 13:] = 100
    assert (static.median_blur(edge + POINT, rng) == edge).all()


@pytest.mark.parametrize(
    ("blur", "least", "most"), [(static.motion_blur, 0, 0.35), (static.defocus_blur, 0.99, 1.01)]
)
def test_motion_spreads_a_point_along_a_line_and_defocus_over_a_disc(rng, blur, least, most):
    places = np.mgrid[-8:9, -8:9].reshape(2, -1)
    for _ in range(10):
        light = blur(POINT, rng).ravel().astype(float)
        across, along = np.linalg.eigvalsh(np.cov(places, aweights=light, bias=True))
        assert along > 0.5
        assert least <= across / along + 1e-9 <= most
        assert places @ light == pytest.approx([0, 0], abs=5)


def test_shuffled_pixels_stay_in_their_own_window(rng):
    image = TEXTURE[:62, :61]
    shuffled = static.local_pixel_shuffling(image, rng)
    before, after = (
        np.sort(x[:60, :60].reshape(15, 4, 15, 4).swapaxes(1, 2).reshape(-1, 16))
        for x in (image, shuffled)
    )
    assert (before == after).all()
    assert 0.1 < (shuffled != image).mean() < 0.35


def moved(move, *arguments, point=(0.0, 0.0)):
    """Where 500 random moves put a point of the source, as complex numbers."""
    moves = move(dynamic.stay(500, CPU), *arguments)
    return torch.view_as_complex((moves.inverse() @ torch.tensor([*point, 1]))[:, :2].contiguous())


def span(values):
    return values.min().item(), values.max().item()


def test_moves_cover_the_ranges_they_are_given():
    right = (1.0, 0.0)
    assert span(moved(dynamic.scale, 0.5, 1.5, point=right).real) == pytest.approx((0.5, 1.5), 0.03)
    assert span(moved(dynamic.translate, 0.3).imag / 2) == pytest.approx((-0.3, 0.3), 0.03)
    turned = moved(dynamic.rotate, 45, point=right)
    assert span(turned.angle().rad2deg()) == pytest.approx((-45, 45), 0.03)
    assert span(turned.abs()) == pytest.approx((1, 1))
    assert set(moved(dynamic.flip, point=(1.0, 1.0)).tolist()) == {1 + 1j, -1 + 1j}


def test_a_crop_shows_four_fifths_of_the_side_and_nothing_from_outside():
    moves = dynamic.crop(dynamic.stay(100, CPU), 0.8)
    assert moves[:, 0, 0].unique().tolist() == pytest.approx([0.8, 1])
    assert dynamic.resample(torch.ones(100, 1, 32, 32), moves, 32, "nearest").all()


def test_jiggle_varies_brightness_and_contrast_apart():
    grey = torch.tensor([0.4, 0.6]).expand(500, 1, 1, 2)
    assert span(dynamic.jiggle(grey, 0.4, 0).mean(3)) == pytest.approx((0.3, 0.7), abs=0.01)
    contrasted = dynamic.jiggle(grey, 0, 0.5)
    assert span(contrasted.mean(3)) == pytest.approx((0.5, 0.5))
    assert span(contrasted.diff()) == pytest.approx((0.1, 0.3), abs=0.01)


def test_erasing_blanks_one_rectangle_in_about_half_of_the_images():
    blank = dynamic.erase(torch.ones(200, 1, 50, 50))[:, 0] == 0
    areas = blank.sum((1, 2))
    assert (areas == blank.any(1).sum(1) * blank.any(2).sum(1)).all()
    assert 70 < areas.count_nonzero() < 130
    assert areas.max() <= 15 * 15


def test_a_mosaic_holds_four_images_as_its_quarters():
    whole = dynamic.mosaic(torch.arange(8.0).view(8, 1, 1, 1).expand(8, 1, 2, 2))
    assert whole[1, 0].tolist() == [[4, 4, 5, 5], [4, 4, 5, 5], [6, 6, 7, 7], [6, 6, 7, 7]]


@pytest.mark.parametrize(
    ("scheme", "versions"),
    [
        (Pas(static=False, dynamic=False), 1),
        (Pas(static=True, dynamic=False), 8),
        (Pas(static=False, dynamic=True), 100),
        (Pas(static=False, dynamic=False, mosaic=True), 100),
        (HcaScheme(scheme="hca"), 100),
    ],
)
def test_the_static_tier_gives_eight_fixed_versions_and_the_others_new_ones(scheme, versions):
    images = Pool([TEXTURE], 64, scheme, CPU).draw(100, 0).images
    assert len(images.unique(dim=0)) == versions


def test_mosaic_stops_for_the_last_ten_of_fifty_epochs():
    pool = Pool([TEXTURE], 64, Pas(mosaic=True), CPU)
    assert [len(pool.draw(1, epoch / 50).sources) for epoch in (0, 39.9, 40, 49)] == [4, 4, 1, 1]


@pytest.mark.parametrize("scheme", [Pas(mosaic=True), HcaScheme(scheme="hca")])
def test_drawing_stays_on_the_device_and_reads_nothing_back(scheme):
    assert Pool([TEXTURE], 64, scheme, torch.device("meta")).draw(2, 0).images.is_meta
