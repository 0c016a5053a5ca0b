"""Writing trained networks as a bundle."""

import io
import json
import shutil
import warnings
from pathlib import Path

import onnx
import torch
from safetensors.torch import save_file
from torch import nn

from engine.inference.bundle import (
    GRAPH_WEIGHTS,
    MANIFEST,
    Bundle,
    Manifest,
    NetworkSpec,
    Role,
    checksum,
)


def write_bundle(
    folder: Path,
    name: str,
    trained: dict[Role, tuple[NetworkSpec, nn.Module]],
    base: Bundle | None = None,
) -> Bundle:
    """Write the trained networks, and take the survey and lumen from `base` where they lack."""
    folder.mkdir(parents=True, exist_ok=True)
    specs = {role: spec for role, (spec, _) in trained.items()}
    bundle = Bundle(folder, Manifest(name=name, version="", networks=specs, sha256={}))
    for role, (spec, network) in trained.items():
        _export(network, spec, bundle.weights(role), bundle.graph(role))
    lacking: list[Role] = [role for role in ("survey", "lumen") if role not in trained]
    if base:
        for role in lacking:
            bundle.manifest.networks[role] = base.manifest.networks[role]
            shutil.copyfile(base.weights(role), bundle.weights(role))
            shutil.copyfile(base.graph(role), bundle.graph(role))
    sha256 = {path.name: checksum(path) for path in bundle.files()}
    # Results cite the version, so other weights or thresholds must never share one.
    content = bundle.manifest.model_copy(update={"sha256": sha256})
    content = Manifest.model_validate_json(content.model_dump_json())
    manifest = content.model_copy(update={"version": content.digest()})
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")
    return Bundle(folder, manifest)


def _export(network: nn.Module, spec: NetworkSpec, weights: Path, graph: Path) -> None:
    """Store the weights once, in half precision, and a graph that names them."""
    network = network.cpu().eval()
    side_px = spec.input_px or 64
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter keeps the weights' names, and takes seconds where dynamo's is slow.
        torch.onnx.export(
            network,
            (torch.zeros(1, 1, side_px, side_px),),
            buffer,  # type: ignore[arg-type]
            input_names=["frames"],
            dynamic_axes=None if spec.input_px else {"frames": {2: "rows", 3: "columns"}},
            opset_version=18,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    tensors = {name: _halved(x).contiguous() for name, x in network.state_dict().items()}
    names = []
    for tensor in model.graph.initializer:
        if tensor.name in tensors and tensor.data_type == onnx.TensorProto.FLOAT:
            onnx.external_data_helper.set_external_data(tensor, weights.name)
            tensor.ClearField("raw_data")
            names.append(tensor.name)
    graph.write_bytes(model.SerializeToString())
    save_file(tensors, weights, {GRAPH_WEIGHTS: json.dumps(names)})
    shutil.copymode(graph, weights)  # safetensors makes files that only their owner can read.


def _halved(tensor: torch.Tensor) -> torch.Tensor:
    """Statistics and biases keep full precision: they are small, and variances can overflow."""
    return tensor.half() if tensor.is_floating_point() and tensor.ndim > 1 else tensor.clone()
