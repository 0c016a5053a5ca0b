"""Calibration by the catheter, against simulated truth and against real runs' headers."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measurement.common import error_text, print_table
from benchmarks.measurement.simulated import FIRST_SEED
from dicom_node.reading.source import open_source
from engine.findings.run import Frame, Run
from engine.measure.catheter import NoCatheter, measure_catheter, propose_catheter
from harness.catheters import catheter_run


def _sharpened(frame: Frame) -> Frame:
    return np.clip(frame + 0.6 * (frame - cv2.GaussianBlur(frame, (0, 0), 2)), 0, 1)


def _compressed(frame: Frame) -> Frame:
    grey = np.round(255 * frame**0.6).astype(np.uint8)
    coded = cv2.imencode(".jpg", grey, (cv2.IMWRITE_JPEG_QUALITY, 75))[1]
    return np.asarray(cv2.imdecode(coded, cv2.IMREAD_GRAYSCALE), np.float32) / 255


IMAGES: dict[str, Callable[[Frame], Frame]] = {
    "usual": lambda frame: frame,
    "edge enhancement": _sharpened,
    "gamma 0.6, JPEG quality 75": _compressed,
}


def catheter(runs: int = 40) -> None:
    """The width's error in per cent, where the catheter is proposed and at a random click on it."""
    errors: dict[tuple[str, str], list[float]] = defaultdict(list)
    cpu_ms = []
    for seed in range(FIRST_SEED + 2000, FIRST_SEED + 2000 + runs):
        true, rng = catheter_run(seed), np.random.default_rng(seed)
        index = int(rng.integers(len(true.simulated.truth)))
        click = index, true.click(index, rng.uniform(0.2, 0.8))
        for name, change in IMAGES.items():
            run = Run([change(frame) for frame in true.simulated.run.frames])
            for how, place in ("proposed", propose_catheter(run)), ("clicked", click):
                found = errors[name, how]
                if place:
                    started = time.process_time()
                    with suppress(NoCatheter):
                        width_px = measure_catheter(run, *place).width_px
                        found.append(100 * (width_px / true.width_px - 1))
                    cpu_ms.append(1000 * (time.process_time() - started))
    rows = []
    for key, found in errors.items():
        off = np.abs(found)
        figures = error_text(np.array(found), 1), (off <= 3).sum(), f"{off.max(initial=0):.1f}"
        rows.append([*key, f"{len(found)} of {runs}", *figures])
    print_table(["images", "place", "measured", "error, %", "within 3%", "worst, %"], rows)
    print(f"CPU time of a click: median {np.median(cpu_ms):.0f} ms, longest {max(cpu_ms):.0f} ms")


def catheter_cine(data: Path) -> None:
    """The French size that each proposed catheter would have, if its run's header is right."""
    rows, sizes = [], defaultdict(list)
    for path in sorted((data / "cine").glob("*.dcm")):
        run = open_source(path).run
        if not (run.calibration and (place := propose_catheter(run))):
            rows.append([path.stem, "", ""])
            continue
        width_px = measure_catheter(run, *place).width_px
        french = 3 * width_px * run.calibration.column_mm
        sizes[path.stem.split("_")[0]].append(french)
        rows.append([path.stem, f"{width_px:.2f}", f"{french:.2f}"])
    print_table(["run", "width, px", "implied French"], rows)
    print_table(
        ["patient", "runs", "least", "median", "greatest"],
        ([key, len(x), *np.quantile(x, [0, 0.5, 1]).round(2)] for key, x in sizes.items()),
    )
