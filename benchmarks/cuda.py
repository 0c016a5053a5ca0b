"""A frame on CUDA beside the baseline on the same GPU, and how far its findings are the CPU's.

python -m benchmarks.cuda ARCADE_FOLDER [--model DIR]
"""

import math
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks.baseline import odyssei, seconds
from engine.findings.run import Run
from engine.inference.bundle import load_bundle
from engine.inference.runtime import open_network
from engine.options import EngineOptions
from engine.pictures import read_image
from engine.pipeline import Engine


def main(arcade: Path, model: Path | None = None, frames: int = 60) -> None:
    paths = sorted((arcade / "stenosis/val/images").iterdir())[:frames]
    runs = [Run([read_image(path)]) for path in paths]
    gpu, cpu = Engine(EngineOptions(model, "cuda")), Engine(EngineOptions(model, "cpu", threads=4))
    survey, lumen = (open_network(load_bundle(model), x, "cuda", 1) for x in ("survey", "lumen"))
    frame, crop = np.ones((1, 1, 512, 512), np.float32), np.ones((1, 1, 160, 160), np.float32)

    baseline = seconds(odyssei("cuda"), 30)
    print(f"{torch.cuda.get_device_name()}; baseline {1000 * baseline:.1f} ms")
    rows = {
        "networks alone, two lesions": seconds(
            lambda: (survey(frame), lumen(crop), lumen(crop)), 50
        ),
        "detection to measurements": statistics.median(
            seconds(partial(gpu.analyse, run), 1) for run in runs
        ),
    }
    for name, time_s in rows.items():
        print(f"{name}: {1000 * time_s:.1f} ms, {baseline / time_s:.1f}x as fast")

    same, differences = 0, []
    for run in runs:
        ours, theirs = gpu.analyse(run), cpu.analyse(run)
        same += (ours.status, len(ours.lesions)) == (theirs.status, len(theirs.lesions))
        differences += [
            abs(one.measurement.ds_percent - other.measurement.ds_percent)
            for one in ours.lesions
            for other in theirs.lesions
            if one.measurement and other.measurement and math.dist(one.box, other.box) < 8
        ]
    median, high, most = np.percentile(differences, [50, 95, 100])
    print(f"Same status and number of lesions as on the CPU: {same} of {len(runs)} frames")
    print(
        f"DS difference over {len(differences)} lesions: "
        f"median {median:.2f}, 95th percentile {high:.2f}, most {most:.2f}"
    )


if __name__ == "__main__":
    typer.run(main)
