import math

import pytest
import torch
from pydantic import ValidationError

from training.tasks.crops import Settings, dice_and_bce

LUMEN = torch.tensor([1.0, 0.0]).repeat(5000)


def test_an_undecided_network_pays_dice_and_cross_entropy_in_equal_parts():
    loss = dice_and_bce(torch.zeros_like(LUMEN), LUMEN, torch.ones_like(LUMEN))
    assert loss.item() == pytest.approx(1 / 3 + math.log(2), abs=1e-3)


def test_mistakes_cost_nothing_where_the_weight_is_zero():
    weight = (torch.arange(len(LUMEN)) < 100).float()
    logits = 20 * (2 * LUMEN - 1) * (2 * weight - 1)
    assert dice_and_bce(logits, LUMEN, weight).item() == pytest.approx(0, abs=1e-5)


def test_mosaic_is_refused():
    with pytest.raises(ValidationError, match="detector only"):
        Settings(augmentation={"mosaic": True})
