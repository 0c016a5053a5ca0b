"""A recipe: a TOML file of stages, each of which trains one network."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from engine.inference.bundle import NetworkSpec, Role, Strict

SHIPPED = Path(__file__).with_name("recipes")


class RecipeError(Exception):
    """The recipe cannot be read, or does not fit the data or the run folder."""


class Optimiser(Strict):
    kind: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """AdamW's first beta, or SGD's Nesterov momentum."""
    from_step: int = Field(default=0, ge=0)
    """It takes over from the optimiser before it at this step."""


class Schedule(Strict):
    steps: int = Field(gt=0)
    batch: int = Field(gt=0)
    minutes: float | None = Field(default=None, gt=0)
    """A time budget: the whole schedule is squeezed into it if the steps would take longer."""
    optimisers: list[Optimiser] = Field([Optimiser()], min_length=1)
    decay: Literal["cosine", "linear"] = "cosine"
    cycles: int = Field(default=1, gt=0)
    """More than one gives warm restarts."""
    warmup: float = Field(default=0.03, ge=0, lt=1)
    """The share of the run over which the learning rate rises."""
    warmup_bias_rate: float = Field(default=0, ge=0)
    """The learning rate that biases start from; that of weights starts from zero."""
    warmup_momentum: float | None = Field(default=None, ge=0, lt=1)
    encoder_rate: float = Field(default=1, ge=0)
    """The learning rate of a network's `encoder`, as a multiple of the rest's."""
    average: float = Field(default=0.998, ge=0, lt=1)
    """The decay of the moving average of the weights, which is what is validated and kept."""
    validations: int = Field(default=10, gt=0)
    keep: Literal["best", "last"] = "best"
    patience: int | None = Field(default=None, gt=0)
    """Stop after this many validations without a better score."""
    frozen: tuple[str, ...] = ()
    """Parts of the network that stay as they are, by the start of their names."""
    keep_statistics: bool = False
    """Leave batch normalisation's statistics alone: a small batch estimates them badly."""
    bfloat16: bool = False
    """Use it on a CPU that has instructions for it too, which is about twice as fast."""
    compile: bool = False
    """Use torch.compile on CUDA: a minute or two to start, then faster steps."""


class Stage(Strict):
    task: Literal["survey", "names", "lumen", "yolo", "crops"]
    role: Role | None = None
    """Its place in the bundle. A stage without one only serves later stages."""
    network: NetworkSpec
    start: str = "imagenet"
    """`imagenet`, `random`, `base` (the base bundle), an earlier stage, or a safetensors file."""
    schedule: Schedule
    settings: dict[str, Any] = Field(default_factory=dict)
    """Checked by the task."""


class Recipe(Strict):
    name: str
    seed: int = Field(default=0, ge=0)
    stages: dict[str, Stage] = Field(min_length=1)

    def within(self, minutes: float) -> "Recipe":
        """The same recipe with this time budget for each stage."""
        tables = self.model_dump()
        for stage in tables["stages"].values():
            stage["schedule"]["minutes"] = minutes
        return Recipe.model_validate(tables)


def load_recipe(path: Path, overrides: list[str]) -> Recipe:
    """Read a file, or a shipped recipe by its name. Each override is a line of TOML."""
    if not path.is_file():
        names = sorted(file.stem for file in SHIPPED.glob("*.toml"))
        if str(path) not in names:
            raise RecipeError(f"{path} is not a file, nor one of the recipes {', '.join(names)}.")
        path = SHIPPED / f"{path}.toml"
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
        for override in overrides:
            _merge(tables, tomllib.loads(override))
        return Recipe.model_validate(tables)
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, ValidationError) as error:
        raise RecipeError(f"{path}: {error}") from error


def _merge(tables: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(tables.get(key), dict):
            _merge(tables[key], value)
        else:
            tables[key] = value
