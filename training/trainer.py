"""The one training loop: seeded, resumable, within a time budget, in mixed precision on CUDA."""

import copy
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from training import checkpoint
from training.checkpoint import KEPT, STATE, Record
from training.optimise import make_optimiser, set_rates
from training.precision import MixedPrecision
from training.recipe import RecipeError, Schedule
from training.tasks.task import Task

_SAVE_EVERY_S = 120
_MAX_GRADIENT_NORM = 10.0

Report = Callable[[Record, float], None]
"""Called after each step with the record and the progress, from 0 to 1."""


def fit(
    network: nn.Module, task: Task, schedule: Schedule, folder: Path, seed: int, report: Report
) -> None:
    """Train, or carry on from the folder's state, and leave the weights to keep in the folder."""
    device = next(network.parameters()).device
    network.to(memory_format=torch.channels_last).train()
    for name, part in network.named_modules():
        frozen = name.startswith(schedule.frozen)
        if frozen:
            part.requires_grad_(False)
        if frozen or (schedule.keep_statistics and isinstance(part, nn.BatchNorm2d)):
            part.eval()
    average = copy.deepcopy(network).eval().requires_grad_(False)
    both = nn.ModuleDict({"network": network, "average": average})
    optimisers = [make_optimiser(network, x, schedule.encoder_rate) for x in schedule.optimisers]
    record = checkpoint.read_record(folder / STATE)
    if record.step:
        checkpoint.restore(folder / STATE, both, optimisers)
    record.device = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    runner = MixedPrecision(network, schedule.compile and device.type == "cuda", schedule.bfloat16)
    averaged, trained = _floats(average), _floats(network)
    progress, saved_at, clock = _progress(record, schedule), record.seconds, None

    while not record.finished:
        # Seeding each step makes a resumed run draw the batches of an unbroken one.
        torch.manual_seed(seed * 1_000_003 + record.step)
        turn = max(
            i for i, x in enumerate(schedule.optimisers) if not i or x.from_step <= record.step
        )
        set_rates(optimisers[turn], schedule.optimisers[turn], schedule, progress)
        network.zero_grad()
        loss = task.loss(runner, progress)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
        optimisers[turn].step()
        record.step += 1
        decay = min(schedule.average, record.step / (record.step + 9))
        torch._foreach_lerp_(averaged, trained, 1 - decay)

        # The first step's time is left out: it can be minutes of compiling.
        now = time.monotonic()
        record.seconds, clock = record.seconds + now - (clock or now), now
        progress = _progress(record, schedule)
        validates = progress * schedule.validations >= len(record.scores) + 1
        if validates:
            if not loss.isfinite():
                raise RecipeError("The loss is no longer finite; lower the learning rate.")
            _validate(average, task, schedule, record, folder)
            stalled = len(record.scores) - 1 - record.scores.index(max(record.scores))
            record.finished = progress >= 1 or stalled == schedule.patience
        if validates or record.seconds - saved_at > _SAVE_EVERY_S:
            checkpoint.save(folder / STATE, checkpoint.state_of(both, optimisers), record)
            saved_at = record.seconds
        report(record, progress)


def _floats(network: nn.Module) -> list[Tensor]:
    return [x for x in network.state_dict().values() if x.is_floating_point()]


def _progress(record: Record, schedule: Schedule) -> float:
    by_time = record.seconds / (60 * schedule.minutes) if schedule.minutes else 0
    return min(1.0, max(record.step / schedule.steps, by_time))


def _validate(
    network: nn.Module, task: Task, schedule: Schedule, record: Record, folder: Path
) -> None:
    with torch.no_grad():
        result = task.validate(MixedPrecision(network))
    record.scores.append(result.score)
    if schedule.keep == "last" or result.score >= max(record.scores):
        record.kept_score, record.thresholds = result.score, result.thresholds
        checkpoint.save(folder / KEPT, network.state_dict(), record)
