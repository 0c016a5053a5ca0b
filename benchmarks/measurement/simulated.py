"""Simulated lesions with exact truth, as 8-bit PNG files through `angionode analyze --box`."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.measurement.common import CHANGES, error_text, print_steadiness, print_table
from engine.findings import Method
from engine.findings.run import Frame
from engine.simulator import VesselRanges, simulate_vessel

FIRST_SEED = 3_000_000
"""Training takes seeds below 1,000,000, and tuning from 2,000,000 to 2,999,999."""
SIZE = 256
BOX = np.array([[96, 96], [160, 160]])
FIELDS = ("mld_px", "reference_px", "ds_percent")
USUAL = VesselRanges(size=SIZE + 128, branch_chance=0.25, crossing_chance=0.15)
HARDER = {
    "twice the noise": replace(USUAL, noise=(0.02, 0.04)),
    "edge enhancement": replace(USUAL, sharpening=(0.5, 1.5)),
    "a branch and a crossing": replace(USUAL, branch_chance=1, crossing_chance=1),
    "oval lumen, depth 0.6 to 1.6 of width": replace(USUAL, depth_ratio=(0.6, 1.6)),
}


@dataclass(frozen=True)
class Cases:
    frames: list[Frame]
    truth: np.ndarray
    """Lesions by FIELDS."""


def simulated(model: Path | None = None, lesions: int = 240, plot: Path | None = None) -> None:
    """Errors against the truth, beside the paper's rule. PLOT gets the Bland-Altman plot."""
    few = lesions // 4
    sets = {"usual": simulate(0, lesions, USUAL)}
    sets["healthy"] = simulate(100_000, lesions // 2, replace(USUAL, ds_percent=(0, 0)))
    for index, (name, ranges) in enumerate(HARDER.items(), 2):
        sets[name] = simulate(100_000 * index, few, ranges)
    plain = simulate(900_000, few, USUAL)
    sets["gamma 0.6, JPEG quality 75"] = replace(plain, frames=list(map(mistreat, plain.frames)))

    found = {
        "profile": analyze_sets(sets, "profile", model),
        "skeleton": analyze_sets({x: sets[x] for x in ("usual", "healthy")}, "skeleton", model),
    }
    rows = []
    for name, cases in sets.items():
        for method in (x for x in found if name in found[x] and name != "healthy"):
            errors = (found[method][name] - cases.truth).T
            count = f"{np.isfinite(errors[0]).sum()} of {len(cases.frames)}"
            texts = map(error_text, errors, (2, 2, 1))
            rows.append([name, method, count, *texts, f"{np.nanmax(np.abs(errors[2])):.0f}"])
    print_table(
        ["images", "method", "measured", "MLD, px", "reference, px", "DS", "worst DS"], rows
    )

    rows = []
    for method in found:
        ds = found[method]["healthy"][:, 2]
        count = f"{np.isfinite(ds).sum()} of {len(ds)}"
        rows.append([method, count, f"{np.nanmean(ds):.1f}", f"{np.nanmax(ds):.1f}"])
    print_table(["healthy tubes", "measured", "mean DS", "highest DS"], rows)

    changed = {}
    for name, change in CHANGES.items():
        images, boxes = zip(*(change(x, BOX) for x in sets["usual"].frames[:few]), strict=True)
        changed[name] = analyze(list(images), np.sort(boxes[0], axis=0), "profile", model)[:, 2]
    print_steadiness(found["profile"]["usual"][:few, 2], changed)
    if plot:
        bland_altman(sets["usual"].truth, {name: x["usual"] for name, x in found.items()}, plot)


def simulate(first: int, count: int, ranges: VesselRanges) -> Cases:
    """One box serves all the files of a call, so each is cut with its MLD near the middle."""
    frames, truth = [], []
    for seed in range(FIRST_SEED + first, FIRST_SEED + first + count):
        vessel = simulate_vessel(seed, ranges)
        astray = np.random.default_rng(seed).uniform(-6, 6, 2)
        left, top = np.round(vessel.truth.mld_point + astray).astype(int) - SIZE // 2
        frames.append(vessel.frame[top : top + SIZE, left : left + SIZE])
        truth.append([getattr(vessel.truth, field) for field in FIELDS])
    return Cases(frames, np.array(truth))


def eight_bit(frame: Frame) -> np.ndarray:
    return np.round(frame * 255).astype(np.uint8)


def mistreat(frame: Frame) -> Frame:
    _, jpeg = cv2.imencode(".jpg", eight_bit(frame**0.6), [cv2.IMWRITE_JPEG_QUALITY, 75])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.float32) / np.float32(255)


def analyze_sets(
    sets: dict[str, Cases], method: Method, model: Path | None
) -> dict[str, np.ndarray]:
    frames = [frame for cases in sets.values() for frame in cases.frames]
    ends = np.cumsum([len(cases.frames) for cases in sets.values()])[:-1]
    return dict(zip(sets, np.split(analyze(frames, BOX, method, model), ends), strict=True))


def analyze(frames: list[Frame], box: np.ndarray, method: Method, model: Path | None) -> np.ndarray:
    """Frames by FIELDS, with NaN where there is no number."""
    with TemporaryDirectory() as name:
        images, out = Path(name, "images"), Path(name, "out")
        images.mkdir()
        for index, frame in enumerate(frames):
            cv2.imwrite(str(images / f"{index}.png"), eight_bit(frame))
        command = [Path(sys.executable).with_name("angionode"), "analyze", images, "--out", out]
        options = ["--box", ",".join(map(str, box.ravel())), "--method", method]
        bundle = ["--model", str(model)] if model else []
        words = [str(word) for word in (*command, *options, *bundle)]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        results = [json.loads((out / f"{n}/result.json").read_text()) for n in range(len(frames))]
    return np.array([[x["lesions"][0][field] for field in FIELDS] for x in results], float)


def bland_altman(truth: np.ndarray, found: dict[str, np.ndarray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    grid = figure.subplots(2, len(found), sharex="row", sharey="row")
    for row, column, label in ((grid[0], 0, "MLD, px"), (grid[1], 2, "DS, points")):
        for axes, (method, values) in zip(row, found.items(), strict=True):
            difference = values[:, column] - truth[:, column]
            bias, limit = np.nanmean(difference), 1.96 * np.nanstd(difference, ddof=1)
            axes.scatter(truth[:, column] + difference / 2, difference, s=8, alpha=0.7)
            for level, style in ((bias, "-"), (bias - limit, "--"), (bias + limit, "--")):
                axes.axhline(level, color="black", linestyle=style, linewidth=0.8)
            axes.set_title(f"{method}: bias {bias:+.2f}, 95% limits ±{limit:.2f}")
            axes.set(xlabel=f"mean of measured and true {label}", ylabel="measured - true")
    figure.savefig(path, dpi=100)
