import itertools
import time

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from training.checkpoint import KEPT, STATE, read_record
from training.optimise import make_optimiser, set_rates
from training.recipe import Optimiser, RecipeError, Schedule
from training.tasks.task import Validation
from training.trainer import fit


class Doubling:
    """Learn to double a picture; the validation scores are scripted."""

    def __init__(self, scores=None):
        self.scores = iter(scores or itertools.count())

    def loss(self, network, progress):
        frames = torch.randn(4, 1, 8, 8)
        return (network(frames) - 2 * frames).square().mean()

    def validate(self, network):
        return Validation(next(self.scores))


def train(folder, report=lambda record, progress: None, seed=0, task=None, **settings):
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    defaults = {"steps": 60, "batch": 4, "validations": 6, "optimisers": [{"learning_rate": 0.2}]}
    network = nn.Sequential(nn.Conv2d(1, 1, 3, padding=1))
    fit(network, task or Doubling(), Schedule(**defaults | settings), folder, seed, report)
    return load_file(folder / KEPT)["0.weight"]


def test_it_learns_and_a_seed_fixes_the_result(tmp_path):
    weight = train(tmp_path / "a")
    assert weight[0, 0, 1, 1] == pytest.approx(2, abs=0.1)
    assert torch.equal(weight, train(tmp_path / "b"))
    assert not torch.equal(weight, train(tmp_path / "c", seed=1))


@pytest.mark.parametrize("stop", [15, 45])
def test_an_interrupted_run_ends_exactly_as_an_unbroken_one(tmp_path, stop):
    second = {"kind": "sgd", "learning_rate": 0.05, "from_step": 25}
    settings = {"keep": "last", "optimisers": [{"learning_rate": 0.2}, second]}

    def interrupt(record, progress):
        if record.step == stop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "a", interrupt, **settings)
    steps = []
    resumed = train(tmp_path / "a", lambda record, _: steps.append(record.step), **settings)
    assert steps[0] == stop - 4
    assert torch.equal(resumed, train(tmp_path / "b", **settings))


def test_a_time_budget_ends_the_whole_schedule_early(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count(1).__next__)
    train(tmp_path, steps=10_000, minutes=0.5)
    record = read_record(tmp_path / STATE)
    assert (record.finished, record.step, len(record.scores)) == (True, 31, 6)


def test_it_stops_when_patience_runs_out_and_keeps_the_best(tmp_path):
    train(tmp_path, task=Doubling([1, 5, 4, 3, 9, 9]), patience=2)
    assert read_record(tmp_path / STATE).step == 40
    assert read_record(tmp_path / KEPT).step == 20


def test_a_run_that_diverges_stops_and_keeps_nothing(tmp_path):
    with pytest.raises(RecipeError, match="learning rate"):
        train(tmp_path, optimisers=[{"kind": "sgd", "learning_rate": 1e30}])
    assert not (tmp_path / KEPT).exists()


@pytest.mark.parametrize(
    ("settings", "progress", "weights", "biases"),
    [
        ({"warmup": 0.1, "warmup_bias_rate": 0.1}, 0, 0, 0.1),
        ({"warmup": 0}, 0.5, 0.505, 0.505),
        ({"warmup": 0, "decay": "linear"}, 0.75, 0.2575, 0.2575),
        ({"warmup": 0, "cycles": 2}, 0.5, 1, 1),
    ],
)
def test_learning_rates_follow_the_schedule(settings, progress, weights, biases):
    spec = Optimiser(learning_rate=1)
    optimiser = make_optimiser(nn.Linear(2, 2), spec, 1)
    set_rates(optimiser, spec, Schedule(steps=1, batch=1, **settings), progress)
    assert [x["lr"] for x in optimiser.param_groups] == pytest.approx([weights, biases])
