"""Grad-CAM (Selvaraju et al., ICCV 2017): where the proposer's evidence for lesions comes from."""

from typing import Any

import numpy as np
import torch

from engine.findings.run import Frame
from engine.images import letterbox, resize
from engine.inference import networks
from engine.inference.bundle import Bundle, Role
from engine.measure.vessel import USUAL_FRAME_PX


class GradCam:
    def __init__(self, bundle: Bundle) -> None:
        role: Role = "detector" if "detector" in bundle.manifest.networks else "survey"
        self._network = networks.load(bundle, role)
        self._side_px = bundle.manifest.networks[role].input_px or USUAL_FRAME_PX

    def __call__(self, frame: Frame) -> Frame:
        return grad_cam(self._network, frame, self._side_px)


def grad_cam(network: Any, frame: Frame, side_px: int) -> Frame:
    """From 0 to 1 over the frame, for a module with `cam_layer` and `lesion_evidence`."""
    view = letterbox(frame, side_px)
    seen: list[torch.Tensor] = []
    with network.cam_layer.register_forward_hook(lambda _, __, output: seen.append(output)):
        outputs = network(torch.from_numpy(view.batch).requires_grad_())
    (gradient,) = torch.autograd.grad(network.lesion_evidence(outputs), seen[-1])
    weights = gradient.mean((2, 3), keepdim=True)
    coarse = (weights * seen[-1]).sum(1)[0].relu().detach().numpy()
    width, height = view.size
    heat = resize(resize(coarse, side_px, side_px)[:height, :width], *frame.shape[::-1])
    return heat / max(heat.max(), np.finfo(np.float32).tiny)
