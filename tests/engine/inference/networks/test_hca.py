import torch

from engine.inference.networks.hca import Hca


def added(channel, spatial):
    """A batch, and what the module adds to it with random weights."""
    torch.manual_seed(0)
    x, module = torch.rand(2, 32, 6, 5) + 1, Hca(32, channel, spatial).requires_grad_(False)
    for parameter in module.parameters():
        parameter.normal_(0, 0.3)
    return x, module(x) - x


def test_with_neither_branch_nothing_changes():
    assert not added(False, False)[1].any()


def test_the_channel_branch_adds_one_offset_for_each_channel_of_each_image():
    offsets = added(True, False)[1]
    assert offsets.std((2, 3)).max() < 1e-5
    assert offsets.std(1).min() > 0.1
    assert not torch.allclose(offsets[0], offsets[1])


def test_the_spatial_branch_weighs_places_alike_within_a_group_of_channels():
    x, change = added(False, True)
    weights = (change / x).unflatten(1, (8, 4))
    assert 0 < weights.min() < weights.max() < 1
    assert weights.std(2).max() < 1e-5
    assert weights.std(1).min() > 1e-3
    assert weights.std((3, 4)).min() > 1e-3
