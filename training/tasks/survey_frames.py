"""The frames that the survey learns from, with teachers' predictions where labels lack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from engine.simulator import CONTENTS
from training import corpus
from training.augment.geometry import affine_grid, warp
from training.augment.grey import standardise
from training.corpus import GREY, LESION, SEGMENT, SIDE_PX, VESSEL, Planes, Scenario
from training.data import Sample
from training.precision import MixedPrecision
from training.recipe import RecipeError
from training.tasks.task import Context

_SIMULATED: list[Scenario] = [
    *(*CONTENTS, "coronary", "other", "no contrast", *CONTENTS, None),
    # No real frame shows an occlusion with its label, or a lesion known to be at an ostium.
    *("gap", "stump", "ostial", "gap", "stump", "bifurcation", "stump", "oval", "diaphragm"),
]
_VIEWS = [(1.0, 0.0, False), (1.0, 0.0, True), (0.9, 0.15, False), (1.12, -0.15, True)]
"""The zoom, angle and flip of the views that a teacher's prediction is averaged over."""
_LEAST_TREE_PX = 4500
_NO_CONTRAST = CONTENTS.index("no contrast")
_BOX_MARGIN = 0.6
"""The share of a box's half-width over which its vessel fades from lesion to healthy."""
_FAINTEST_GUESS = 60
"""Out of 255. A teacher's peak in a box counts as certain if it is at least this high."""
_REJECTED_MARGIN_PX = 12
"""A teacher's map of a lesion fades over about this distance beyond the region that it reports."""


@dataclass(frozen=True)
class SurveyFrames:
    planes: Tensor
    known: Tensor
    """Frames x 3: the weight of each frame's lesion, vessel and segment plane."""
    content: Tensor
    share: Tensor
    """How likely each frame is to be drawn."""
    middle: Tensor
    """The middle of each frame's labels, from -1 to 1."""
    devices: Tensor


def survey_frames(
    context: Context,
    simulated: int,
    shares: tuple[float, float, float],
    boxed_share: float,
    named_share: float,
    teachers: list[str],
    teacher_share: float,
) -> SurveyFrames:
    samples, folder, device = context.dataset.train, context.folder, context.device
    boxed = torch.tensor([sample.boxes_only for sample in samples])
    if boxed.any() and not teachers:
        raise RecipeError(
            "The survey learns outlines, so lesions marked by boxes need a teacher to draw them: "
            'set teachers = ["base"], as the fine-tune recipe does.'
        )
    if not any(sample.has_lesions for sample in samples):
        raise RecipeError("Training the survey needs training frames with lesion labels.")

    def on_device(planes: Planes) -> Tensor:
        return torch.from_numpy(planes).to(device)

    real = on_device(corpus.stack(folder / "real.npy", corpus.real_planes, samples))
    labelled = torch.tensor([[x.has_lesions, x.has_vessels, x.has_segments] for x in samples])
    known = labelled.float()
    if teachers:
        path = folder / f"taught-by-{'-'.join(teachers)}.npy"
        on_cpu = context.stage.schedule.bfloat16
        runners = [MixedPrecision(context.trained(x).to(device), on_cpu=on_cpu) for x in teachers]
        taught = corpus.cached(path, lambda: _teach(runners, real))
        _fill_in(real, on_device(taught), samples, teacher_share)
        # A teacher that never saw a kind of label has nothing to say about it.
        known = torch.where(labelled, 1, 0.7 * (labelled.any(0) | ("base" in teachers)))

    items = corpus.simulations(_SIMULATED, simulated, samples)
    drawn = on_device(corpus.stack(folder / "simulated.npy", corpus.simulated_planes, items))
    content = torch.tensor(
        [CONTENTS.index(kind) if kind in CONTENTS else 0 for _, kind, _ in items]
    )
    # A stump at the ostium looks like a balloon. The engine tells them apart by the lesion map.
    is_stump = torch.tensor([kind == "stump" for _, kind, _ in items])
    content[is_stump & (drawn[:, VESSEL].sum((1, 2)).cpu() < 255 * _LEAST_TREE_PX)] = _NO_CONTRAST
    # The simulator labels every branch and ARCADE does not, so only its empty frames teach vessels.
    drawn[:, VESSEL] = 0
    drawn_known = torch.tensor(
        [[0.5 * bool(kind), 0.5 * (kind in CONTENTS[1:]), 0] for _, kind, _ in items]
    )
    named = real[:0]
    if named_share:
        named = on_device(corpus.named_trees(folder, max(1, simulated // 3)))
    planes = torch.cat([real, F.pad(drawn, (0, 0, 0, 0, 0, 1)), named])
    if not any(sample.lesions and not sample.boxes_only for sample in samples):
        # Alone in their group, a boxed set's few normal frames would fill half of each batch.
        boxed = labelled[:, 0]
    real_group = torch.where(boxed, 3, torch.where(labelled[:, 0], 0, 1))
    group = torch.cat([real_group, torch.full((simulated,), 2), torch.full((len(named),), 4)])
    group_shares = torch.tensor([*shares, boxed_share, named_share])
    seeds = range(max(1, simulated // 10))
    judged = planes[:, LESION, ::8, ::8].clone()
    for place, sample in zip(judged, samples, strict=False):
        if sample.rejected:
            place[_near_rejected(sample)[::8, ::8].to(device)] = 255
    return SurveyFrames(
        planes=planes,
        known=torch.cat([known, drawn_known, torch.tensor([0.5, 0.5, 1]).expand(len(named), 3)]).to(
            device
        ),
        content=F.pad(content, (len(samples), len(named))).to(device),
        share=(group_shares / group.bincount(minlength=5))[group].to(device),
        middle=_middles(judged, planes[:, VESSEL, ::8, ::8]),
        devices=on_device(corpus.stack(folder / "devices.npy", corpus.device_planes, seeds)),
    )


def _near_rejected(sample: Sample) -> Tensor:
    drawn = corpus.real_planes(replace(sample, lesions=sample.rejected))[LESION]
    reach = np.ones((2 * _REJECTED_MARGIN_PX + 1,) * 2, np.uint8)
    return torch.from_numpy(cv2.dilate(drawn, reach) > 0)


def _middles(judged: Tensor, vessels: Tensor) -> Tensor:
    marks = judged + 0.01 * vessels + 1e-4
    places = torch.linspace(-1, 1, SIDE_PX // 8, device=marks.device)
    return (
        torch.stack([marks.sum(1) @ places, marks.sum(2) @ places], 1) / marks.sum((1, 2))[:, None]
    )


@torch.no_grad()
def _teach(runners: Sequence[nn.Module], real: Tensor) -> Planes:
    """The teachers' lesion, vessel and segment planes for every real frame."""
    taught = []
    for grey in real[:, GREY, None].split(32 if real.is_cuda else 2):
        each = torch.ones(len(grey), device=real.device)
        origin = torch.zeros(len(grey), 2, device=real.device)
        total = torch.zeros(1, device=real.device)
        for zoom, angle, flip in _VIEWS:
            flips = each.bool() & flip
            there = affine_grid(origin, origin + zoom, angle * each, flips, SIDE_PX)
            turn = angle if flip else -angle
            back = affine_grid(origin, origin + 1 / zoom, turn * each, flips, SIDE_PX // 2)
            view = standardise(warp(grey / 255, there, padding="border"))
            for masks, segments, _ in (runner(view) for runner in runners):
                names = F.interpolate(segments.softmax(1), SIDE_PX // 2, mode="bilinear")
                seen = torch.ones_like(masks[:, :1])
                total = total + warp(torch.cat([seen, masks.sigmoid(), names], 1), back)
        masks = F.interpolate(total[:, 1:3] / total[:, :1], SIDE_PX, mode="bilinear")
        names = F.interpolate(total[:, 3:].argmax(1, keepdim=True).float(), SIDE_PX)
        taught.append(torch.cat([(255 * masks).round(), names], 1).byte().cpu().numpy())
    return np.concatenate(taught)


def _fill_in(real: Tensor, taught: Tensor, samples: Sequence[Sample], teacher_share: float) -> None:
    for planes, guesses, sample in zip(real, taught, samples, strict=True):
        kinds = sample.has_lesions, sample.has_vessels, sample.has_segments
        if sample.rejected:
            # The teacher may be the very model that a person has overruled there.
            guesses[0, _near_rejected(sample).to(planes.device) & (planes[LESION] == 0)] = 0
        for plane, guess, has_label in zip((LESION, VESSEL, SEGMENT), guesses, kinds, strict=True):
            if not has_label:
                planes[plane] = guess
            elif plane == LESION and sample.boxes_only:
                planes[plane] = _from_boxes(planes[plane], guess, guesses[1], sample.all_marked)
            elif plane == LESION:
                planes[plane] = torch.lerp(planes[plane].float(), guess.float(), teacher_share)


def _from_boxes(boxes: Tensor, lesion: Tensor, vessel: Tensor, all_marked: bool) -> Tensor:
    """Outline boxed lesions: what the teacher sees there, and the vessel in each box's middle."""
    inside = (boxes > 127).cpu().numpy().astype(np.uint8)
    depth = torch.from_numpy(cv2.distanceTransform(inside, cv2.DIST_L2, 3)).to(boxes.device)
    # A box's corners hold side branches and healthy ends more often than disease.
    middle = (depth / (_BOX_MARGIN * depth.max() + 1e-6)).clamp(max=1)
    seen = lesion / (lesion * (depth > 0)).max().clamp(min=_FAINTEST_GUESS)
    found = torch.maximum(seen * (depth / 4).clamp(max=1), middle * (vessel / 160).clamp(max=1))
    found = 255 * found.clamp(max=1)
    return found if all_marked else torch.maximum(found, lesion)
