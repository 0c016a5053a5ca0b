import numpy as np
import pytest
from torch import nn

from training.evaluation.gradcam import grad_cam


class BrightSpots(nn.Module):
    """One channel answers to bright places and one to dark ones; only the first is evidence."""

    def __init__(self):
        super().__init__()
        self.signs = nn.Conv2d(1, 2, 1, bias=False).requires_grad_(False)
        self.signs.weight[:, 0, 0, 0] = self.signs.weight.new_tensor([1, -1])
        self.cam_layer = nn.Sequential(nn.ReLU(), nn.AvgPool2d(4))

    def forward(self, frames):
        return (self.cam_layer(self.signs(frames)),)

    def lesion_evidence(self, outputs):
        return outputs[0][:, 0].sum()


def test_heat_lies_on_the_evidence_in_a_frame_that_is_not_square():
    frame = np.full((64, 128), 0.5, np.float32)
    frame[40:56, 96:112], frame[8:24, 16:32] = 1, 0
    heat = grad_cam(BrightSpots(), frame, 64)
    assert heat.shape == frame.shape
    assert np.argwhere(heat > 0.1).mean(axis=0) == pytest.approx((47.5, 103.5), abs=0.5)
