"""A model bundle: a manifest, and for each network its weights and its graph without weights."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

SHIPPED = Path(__file__).parents[1] / "model"
MANIFEST = "manifest.json"
GRAPH_WEIGHTS = "graph_weights"
"""The key, in a weights file's metadata, of the JSON list of tensors that the graph takes."""

Role = Literal["survey", "lumen", "detector"]
"""The survey checks the frame, names arteries and, unless there is a detector, proposes lesions."""
Architecture = Literal["dense", "lumen", "yolo", "deeplab"]


class BundleError(Exception):
    """The bundle is missing, damaged, or cannot run as asked."""


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Thresholds(Strict):
    mask: float = Field(default=0.5, gt=0, lt=1)
    """The probability from which a pixel belongs to a lesion's region."""
    score: float = Field(default=0.5, ge=0, lt=1)
    """The score from which a lesion is proposed."""
    min_area_px: float = Field(default=0, ge=0)
    """In the network's input."""


class NetworkSpec(Strict):
    architecture: Architecture
    arguments: dict[str, Any] = {}
    input_px: int | None = Field(default=None, ge=32, le=2048, multiple_of=32)
    """The side of the square input; any size, at the frame's own scale, when absent."""
    thresholds: Thresholds = Thresholds()
    training: dict[str, Any] = {}
    """Data, recipe, budget and validation score."""


class Manifest(Strict):
    format: Literal[1] = 1
    name: str
    version: str
    preprocessing: Literal["standardise"] = "standardise"
    networks: dict[Role, NetworkSpec]
    sha256: dict[str, str]

    def digest(self) -> str:
        """Of the weights, the thresholds and all else that the manifest states, bar its version."""
        content = self.model_copy(update={"version": ""}).model_dump_json(exclude_unset=True)
        return hashlib.sha256(content.encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @property
    def identity(self) -> str:
        """What results cite. A manifest that was edited after training gets a new one."""
        manifest, digest = self.manifest, self.manifest.digest()
        return f"{manifest.name} {manifest.version}" + f"+{digest}" * (digest != manifest.version)

    def weights(self, role: Role) -> Path:
        return self.folder / f"{role}.safetensors"

    def graph(self, role: Role) -> Path:
        return self.folder / f"{role}.onnx"

    def files(self) -> list[Path]:
        return [f(role) for role in self.manifest.networks for f in (self.weights, self.graph)]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_bundle(folder: Path | None = None) -> Bundle:
    """Open a bundle, or the shipped one, and check every file in it."""
    folder = folder or SHIPPED
    try:
        bundle = Bundle(folder, Manifest.model_validate_json((folder / MANIFEST).read_bytes()))
        for role in ("survey", "lumen"):
            if role not in bundle.manifest.networks:
                raise BundleError(f"The model bundle {folder} has no {role} network.")
        for path in bundle.files():
            if checksum(path) != bundle.manifest.sha256.get(path.name):
                raise BundleError(f"{path} is damaged: its checksum is not the manifest's.")
    except OSError as error:
        raise BundleError(f"{folder} is not a whole model bundle: {error}") from error
    except ValidationError as error:
        raise BundleError(f"{folder / MANIFEST} is not a valid manifest: {error}") from error
    return bundle
