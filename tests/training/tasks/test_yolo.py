from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.images import letterbox
from engine.inference.networks.offline import v8SegmentationLoss
from engine.inference.networks.yolo import Yolo
from engine.inference.outputs import named
from tests.support.bars import bar_sample
from training.augment.pas.schemes import HcaScheme, Pas
from training.data import Dataset
from training.recipe import RecipeError, Stage
from training.tasks.task import Context
from training.tasks.yolo import YoloTask, losses
from training.tasks.yolo.batches import Batches
from training.tasks.yolo.scores import box_fitness, mask_f1

CPU = torch.device("cpu")
PLAIN = Pas(static=False, dynamic=False)
MOSAIC = Pas(static=False, dynamic=False, mosaic=True)


@pytest.fixture
def sample(tmp_path):
    torch.manual_seed(0)
    return bar_sample(tmp_path / "bars.png", [(16, 12), (72, 56)])


def test_without_augmentation_the_network_sees_what_the_engine_would_show_it(sample):
    frames, labels = Batches([sample], 64, PLAIN, CPU).draw(1, 0)
    np.testing.assert_allclose(frames, letterbox(sample.read(), 64).batch, atol=0.04)
    np.testing.assert_allclose(labels["bboxes"] * 64, [(16, 12, 16, 12), (44, 34, 16, 12)], atol=1)


@pytest.mark.parametrize("scheme", [MOSAIC, HcaScheme(scheme="hca")])
def test_masks_and_boxes_follow_their_lesions(sample, scheme):
    frames, labels = Batches([sample], 128, scheme, CPU).draw(16, 0)
    dark = torch.nn.functional.avg_pool2d(frames, 4)[:, 0] < -2.5
    marked = labels["masks"] > 0
    assert (dark & marked).sum() / (dark | marked).sum() > 0.7
    assert len(labels["bboxes"]) > 16
    for image, mask in enumerate(labels["masks"]):
        for number, box in enumerate(labels["bboxes"][labels["batch_idx"] == image] * 32, 1):
            centres = (mask == number).nonzero().flip(1) + 0.5
            assert ((centres - box[:2]).abs() <= box[2:] / 2 + 0.25).all()
            assert box[2:].max() < 20  # No box spans two lesions.


def test_frames_without_lesions_teach_only_lower_scores(sample):
    frames, labels = Batches([replace(sample, lesions=())], 64, MOSAIC, CPU).draw(2, 0)
    network = Yolo("n", segment=True)
    outputs = network(frames)
    loss = losses.YoloLoss(network, varifocal=False)(outputs, labels, 64)
    boxes, scores = torch.autograd.grad(loss, outputs[:2])
    assert not boxes.any()
    assert (scores > 0).all()


def test_the_batched_mask_loss_equals_ultralytics_own(sample, monkeypatch):
    frames, labels = Batches([sample, replace(sample, lesions=())], 96, MOSAIC, CPU).draw(8, 0)
    network = Yolo("n", segment=True)
    outputs = network(frames)
    ours = losses.YoloLoss(network, varifocal=False)(outputs, labels, 96)
    monkeypatch.setattr(losses, "BatchedMaskLoss", v8SegmentationLoss)
    theirs = losses.YoloLoss(network, varifocal=False)(outputs, labels, 96)
    torch.testing.assert_close(ours, theirs)
    slopes = [torch.autograd.grad(x, outputs[2:]) for x in (ours, theirs)]
    torch.testing.assert_close(*slopes)


@pytest.mark.parametrize(("segment", "score"), [(False, box_fitness), (True, mask_f1)])
def test_outputs_that_minimise_the_loss_decode_to_the_lesions(sample, segment, score):
    frames, labels = Batches([sample], 128, PLAIN, CPU).draw(1, 0)
    network = Yolo("n", segment)
    loss = losses.YoloLoss(network, varifocal=not segment)
    outputs = [output.detach().requires_grad_() for output in network(frames)]
    view = letterbox(sample.read(), 128)

    def scored():
        return score([(sample, view, named("yolo", [x.detach().numpy() for x in outputs]))]).score

    assert scored() < 0.1
    optimiser = torch.optim.Adam(outputs, 0.2)
    for _ in range(120):
        optimiser.zero_grad()
        loss(outputs, labels, 128).backward()
        optimiser.step()
    assert scored() > 0.85


def test_outlines_are_not_learned_from_boxes(sample, tmp_path):
    network = {"architecture": "yolo", "input_px": 64, "arguments": {"segment": True}}
    stage = Stage(task="yolo", network=network, schedule={"steps": 1, "batch": 2})
    boxed = (replace(sample, boxes_only=True),)
    with pytest.raises(RecipeError, match="outlined lesions"):
        YoloTask(Context(stage, Dataset("boxes", boxed, boxed), CPU, tmp_path, None))
