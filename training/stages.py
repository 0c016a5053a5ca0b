"""Running a recipe: each stage in turn, in its own folder, and then the bundle."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from engine.inference import networks
from engine.inference.bundle import Bundle, load_bundle
from training.checkpoint import KEPT, STATE, read_record
from training.data import Dataset
from training.export import write_bundle
from training.recipe import Recipe, RecipeError, Stage
from training.tasks.registry import TASKS
from training.tasks.task import Context
from training.trainer import Report, fit


@dataclass(frozen=True)
class Training:
    recipe: Recipe
    folder: Path
    base: Path | None = None
    """The bundle that gives the networks this recipe does not train; the shipped one if absent."""

    def finished(self, name: str) -> bool:
        return read_record(self.folder / name / STATE).finished

    def train(self, name: str, dataset: Dataset, device: torch.device, report: Report) -> None:
        stage, folder = self.recipe.stages[name], self.folder / name
        self._claim(folder, stage, dataset)
        if self.finished(name):
            return
        torch.manual_seed(self.recipe.seed)
        torch.backends.cudnn.benchmark = stage.schedule.compile
        try:
            task = TASKS[stage.task](Context(stage, dataset, device, self.folder, self.trained))
        except ValidationError as error:
            raise RecipeError(f"stages.{name}.settings: {error}") from error
        network = self._start(stage).to(device)
        fit(network, task, stage.schedule, folder, self.recipe.seed, report)

    def trained(self, name: str) -> nn.Module:
        """A finished stage's network; "base" is the base bundle's survey."""
        if name == "base":
            return networks.load(load_bundle(self.base), "survey")
        if name not in self.recipe.stages or not self.finished(name):
            raise RecipeError(f"The stage {name!r} is needed, and has not been trained.")
        spec = self.recipe.stages[name].network
        network = networks.build(spec.architecture, **spec.arguments)
        network.load_state_dict(load_file(self.folder / name / KEPT))
        return network.eval()

    def bundle(self, dataset: Dataset) -> Bundle:
        trained = {}
        for name, stage in self.recipe.stages.items():
            if stage.role:
                record = read_record(self.folder / name / STATE)
                training = {
                    "data": dataset.name,
                    "recipe": self.recipe.name,
                    "seed": self.recipe.seed,
                    "steps": record.step,
                    "batch": stage.schedule.batch,
                    "seconds": round(record.seconds),
                    "device": record.device,
                    "validation_score": record.kept_score,
                }
                thresholds = record.thresholds or stage.network.thresholds
                changes = {"training": training, "thresholds": thresholds}
                trained[stage.role] = (stage.network.model_copy(update=changes), self.trained(name))
        base = None if {"survey", "lumen"} <= set(trained) else load_bundle(self.base)
        return write_bundle(self.folder / "bundle", self.recipe.name, trained, base)

    def _claim(self, folder: Path, stage: Stage, dataset: Dataset) -> None:
        """Refuse to resume what other settings began. Only the budget may change."""
        settings = stage.model_dump_json(exclude={"schedule": {"steps", "minutes"}}, indent=1)
        folder.mkdir(parents=True, exist_ok=True)
        # Stages share frames cached in the run's folder, so its data is fixed from the first start.
        claims = {
            self.folder / "data.txt": (_fingerprint(dataset), True),
            folder / "settings.txt": (f"{self.recipe.seed}\n{settings}", (folder / STATE).exists()),
        }
        for path, (text, binding) in claims.items():
            if binding and path.exists() and path.read_text() != text:
                raise RecipeError(
                    f"{path.parent} was begun with other {path.stem}; use a new --out."
                )
            path.write_text(text)

    def _start(self, stage: Stage) -> nn.Module:
        spec = stage.network
        pretrained = {"pretrained": True} if stage.start == "imagenet" else {}
        try:
            network = networks.build(spec.architecture, **spec.arguments, **pretrained)
        except (TypeError, RuntimeError, OSError) as error:
            raise RecipeError(f"Cannot build the {spec.architecture} network: {error}") from error
        if stage.start in ("imagenet", "random"):
            return network
        if stage.start in self.recipe.stages:
            weights = self.trained(stage.start).state_dict()
        else:
            from_base = stage.start == "base" and (stage.role or "survey")
            path = load_bundle(self.base).weights(from_base) if from_base else Path(stage.start)
            try:
                weights = load_file(path)
            except (OSError, SafetensorError) as error:
                raise RecipeError(f"Cannot read starting weights from {path}: {error}") from error
        own = network.state_dict()
        fitting = {k: x for k, x in weights.items() if k in own and own[k].shape == x.shape}
        if 2 * len(fitting) < len(own):
            raise RecipeError(f"Only {len(fitting)} of {len(own)} tensors in {stage.start} fit.")
        network.load_state_dict(fitting, strict=False)
        return network


def _fingerprint(dataset: Dataset) -> str:
    """Changes with the training frames or their labels, wherever the folder is."""
    digest = hashlib.sha256()
    for sample in dataset.train:
        digest.update(os.fsencode(f"{sample.name} {sample.path.stat().st_size} {sample.segments}"))
        for region in (*(sample.lesions or ()), *(sample.vessels or ()), *sample.rejected):
            digest.update(b"".join(polygon.tobytes() for polygon in region))
    return digest.hexdigest()
