import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from engine.inference import networks
from engine.inference.bundle import BundleError, NetworkSpec, Thresholds
from engine.inference.cpu import CpuNetwork
from engine.inference.networks.yolo import Yolo
from engine.inference.outputs import named
from engine.inference.proposers.yolo import decode
from training.export import write_bundle

OFFLINE = """
import sys

def refuse(event, arguments):
    if event.startswith(("socket.connect", "socket.get", "socket.send", "urllib")):
        if event != "socket.gethostname":
            print(event, arguments)
            raise OSError("refused")

sys.addaudithook(refuse)
import cv2, numpy, PIL.Image, torch
cv2.setNumThreads(3)
from engine.inference.networks.yolo import Yolo
Yolo("n", segment=True).eval()(torch.zeros(1, 1, 64, 64))
from ultralytics.utils import AUTOINSTALL, ONLINE
print(AUTOINSTALL, ONLINE, cv2.getNumThreads(), numpy.array([0.5]), PIL.Image.open.__module__)
"""


def settle(network, batch):
    """With a new network's batch statistics, its outputs would hardly depend on the input."""
    torch.optim.swa_utils.update_bn([batch], network)
    network.eval()


def test_importing_and_running_opens_no_connection_and_leaves_nothing_behind(tmp_path):
    env = os.environ | {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    env |= {"YOLO_OFFLINE": "false", "YOLO_AUTOINSTALL": "true", "YOLO_VERBOSE": "true"}
    done = subprocess.run([sys.executable, "-c", OFFLINE], env=env, capture_output=True, text=True)
    assert done.stdout == "False False 3 [0.5] PIL.Image\n", done.stderr
    assert not list(tmp_path.rglob("*ltralytics*"))


def test_ultralytics_weights_load_unchanged_and_decode_to_its_own_boxes():
    from ultralytics.nn.tasks import SegmentationModel

    torch.manual_seed(0)
    theirs = SegmentationModel("yolo11n-seg.yaml", nc=1, verbose=False)
    frames = torch.randn(4, 1, 96, 96)
    colour = frames.repeat(1, 3, 1, 1)
    settle(theirs, colour)
    ours = Yolo("n", segment=True).eval()
    with torch.no_grad():
        ours.load_state_dict(theirs.state_dict())
        (found, prototypes), _ = theirs(colour[:1])
        outputs = ours(frames[:1])

    torch.testing.assert_close(outputs[3], prototypes, atol=1e-3, rtol=0)
    x, y, width, height, score = found[0, :5, found[0, 4].argmax()].tolist()
    best = decode(named("yolo", [x.numpy() for x in outputs[:2]]), Thresholds(score=0))[0]
    box = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 96)
    assert best.box == pytest.approx(box, abs=0.05)
    assert best.score == pytest.approx(score, rel=0.01)


def test_the_exported_graph_agrees_with_torch(tmp_path):
    torch.manual_seed(0)
    arguments = {"scale": "n", "segment": True, "backbone": "mobilenetv3_small_050"}
    arguments |= {"channel_attention": True, "spatial_attention": True}
    network, frames = Yolo(**arguments), torch.randn(8, 1, 96, 96)
    for parameter in network.attention.parameters():
        torch.nn.init.normal_(parameter, 0, 0.2)
    settle(network, frames)
    spec = NetworkSpec(architecture="yolo", arguments=arguments, input_px=96)
    bundle = write_bundle(tmp_path, "test", {"detector": (spec, network)})
    with torch.no_grad():
        expected = networks.load(bundle, "detector")(frames[:1])
    outputs = CpuNetwork(bundle, "detector", 1)(frames[:1].numpy())
    for ours, theirs in zip(outputs.values(), expected, strict=True):
        assert theirs.std(-1).mean() > 0.05
        np.testing.assert_allclose(ours, theirs[0], atol=5e-3)


@pytest.mark.parametrize("channel", [False, True])
@pytest.mark.parametrize("spatial", [False, True])
def test_each_branch_of_attention_is_trained_only_when_switched_on(channel, spatial):
    network = Yolo("n", channel_attention=channel, spatial_attention=spatial)
    network(torch.randn(2, 1, 64, 64))[1].square().sum().backward()
    learning = {
        (parts[1], parts[3])
        for name, parameter in network.named_parameters()
        if (parts := name.split("."))[0] == "attention" and parameter.grad.any()
    }
    branches = ["channel"] * channel + ["spatial"] * spatial
    assert learning == {(level, branch) for level in "012" for branch in branches}


def test_lesion_evidence_flows_through_the_layer_that_grad_cam_reads():
    network = Yolo("n", backbone="mobilenetv3_small_050")
    seen = []
    network.cam_layer.register_forward_hook(lambda module, inputs, output: seen.append(output))
    evidence = network.lesion_evidence(network(torch.randn(2, 1, 64, 64)))
    (gradient,) = torch.autograd.grad(evidence, seen)
    assert gradient.shape[2:] == (8, 8)
    assert gradient.any()


@pytest.mark.parametrize(
    ("arguments", "message"), [({"pretrained": True}, "name a backbone"), ({"scale": "q"}, "n, s")]
)
def test_what_yolo_does_not_have_is_refused(arguments, message):
    with pytest.raises(BundleError, match=message):
        Yolo(**arguments)
