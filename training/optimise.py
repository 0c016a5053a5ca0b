"""A schedule's optimisers, and their learning rates as the run goes on."""

import math

import torch
from torch import nn

from training.recipe import Optimiser, Schedule

_FINAL_RATE = 0.01


def make_optimiser(
    network: nn.Module, spec: Optimiser, encoder_rate: float
) -> torch.optim.Optimizer:
    groups: dict[tuple[bool, bool, bool], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            kind = ("encoder." in name, parameter.ndim > 1, name.endswith("bias"))
            groups.setdefault(kind, []).append(parameter)
    options = [
        {
            "params": parameters,
            "weight_decay": spec.weight_decay if decays else 0.0,
            "peak": spec.learning_rate * (encoder_rate if in_encoder else 1),
            "is_bias": is_bias,
        }
        for (in_encoder, decays, is_bias), parameters in groups.items()
    ]
    if spec.kind == "sgd":
        return torch.optim.SGD(options, momentum=spec.momentum, nesterov=spec.momentum > 0)
    return torch.optim.AdamW(options, betas=(spec.momentum, 0.999))


def set_rates(
    optimiser: torch.optim.Optimizer, spec: Optimiser, schedule: Schedule, progress: float
) -> None:
    phase = progress * schedule.cycles % 1
    left = 1 - phase if schedule.decay == "linear" else (1 + math.cos(math.pi * phase)) / 2
    warm = min(1.0, progress / schedule.warmup) if schedule.warmup else 1.0
    for group in optimiser.param_groups:
        rate = group["peak"] * (_FINAL_RATE + (1 - _FINAL_RATE) * left)
        start = schedule.warmup_bias_rate if group["is_bias"] else 0.0
        group["lr"] = start + (rate - start) * warm
        if spec.kind == "sgd" and schedule.warmup_momentum is not None:
            group["momentum"] = spec.momentum - (spec.momentum - schedule.warmup_momentum) * (
                1 - warm
            )
