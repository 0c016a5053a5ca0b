"""Real frames: how many lesions get a number, how steady it is, and how it fits outside masks."""

import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measurement.common import CHANGES, error_text, print_steadiness, print_table
from benchmarks.measurement.sheets import contact_sheet
from engine.findings import Box, Measurement, Method
from engine.findings.run import Frame
from engine.measure import Unmeasurable, measure
from engine.measure.curves import normals, smooth
from engine.options import EngineOptions
from engine.pipeline import Engine
from training.data import load
from training.data.raster import rasterise
from training.evaluation.masks import pixel_f1


class Meter:
    """Measures outlined lesions, and keeps the CPU time spent besides the network."""

    def __init__(self, model: Path | None) -> None:
        self.engine = Engine(EngineOptions(model=model, device="cpu", threads=1))
        self.own_seconds: list[float] = []
        self._network_seconds = 0.0
        cv2.setNumThreads(1)
        print(f"Bundle: {self.engine.model}\n")

    def __call__(
        self, frame: Frame, region: np.ndarray, method: Method = "profile", *, guided: bool = True
    ) -> Measurement | str:
        outline = tuple(map(tuple, region.tolist())) if guided else None
        self._network_seconds, start = 0.0, time.thread_time()
        try:
            return measure(frame, box_of(region), self._segment, region=outline, method=method)
        except Unmeasurable as reason:
            return str(reason)
        finally:
            self.own_seconds.append(time.thread_time() - start - self._network_seconds)

    def _segment(self, crop: Frame) -> Frame:
        start = time.thread_time()
        lumen = self.engine.segment_lumen(crop)
        self._network_seconds += time.thread_time() - start
        return lumen


def arcade(data: Path, model: Path | None = None, sheet: Path | None = None) -> None:
    """ARCADE's validation lesions. DATA holds arcade/; SHEET gets 40 detected lesions' outlines."""
    meter = Meter(model)
    labelled, detected = [], []
    for sample in load(data / "arcade" / "stenosis").val:
        frame = sample.read()
        labelled += [(frame, np.asarray(max(x, key=len))) for x in sample.lesions or ()]
        detected += [(frame, np.array(x.region)) for x in meter.engine.propose(frame)]
    results = {
        name: [meter(*lesion) for lesion in lesions]
        for name, lesions in (("detected", detected), ("labelled", labelled))
    }
    own_ms = 1000 * np.median(meter.own_seconds)
    rows = []
    for name, found in results.items():
        ds = ds_of(found)
        ds = ds[np.isfinite(ds)]
        shares = f"{len(ds) / len(found):.1%}", f"{np.median(ds):.0f}", f"{np.mean(ds < 30):.1%}"
        rows.append([name, len(found), *shares])
    print_table(["lesions", "count", "get a number", "median DS", "DS under 30"], rows)
    reasons = Counter(x for x in results["detected"] if isinstance(x, str))
    print_table(["why a detected lesion got no number", "lesions"], reasons.most_common())

    some = labelled[::2]
    changed = {
        name: ds_of([meter(*change(*lesion)) for lesion in some])
        for name, change in CHANGES.items()
    }
    changed["by its box alone"] = ds_of([meter(*lesion, guided=False) for lesion in some])
    print_steadiness(ds_of(results["labelled"][::2]), changed)
    print(f"Median CPU time of a lesion besides the network: {own_ms:.1f} ms")
    if sheet:
        picks = np.linspace(0, len(detected) - 1, 40).astype(int)
        tiles = [(detected[n][0], box_of(detected[n][1]), results["detected"][n]) for n in picks]
        cv2.imwrite(str(sheet), contact_sheet(tiles))


def lumen(data: Path, model: Path | None = None) -> None:
    """Agreement with artery masks, inside the boxes of detected lesions. DATA holds lumen/."""
    meter = Meter(model)
    dataset = load(data / "lumen")
    dice: dict[str, list[float]] = {"the network's mask": [], "the reported outline": []}
    pairs: dict[Method, list[tuple[float, float, float]]] = {"profile": [], "skeleton": []}
    for sample in (*dataset.train, *dataset.val, *dataset.test):
        frame, true = sample.read(), sample.vessel_mask()
        mask = meter.engine.segment_lumen(frame) > 0.5
        for lesion in meter.engine.propose(frame):
            x0, y0, x1, y1 = np.round(lesion.box).astype(int)
            inside, wanted = np.s_[y0:y1, x0:x1], true[y0:y1, x0:x1] > 0.5
            dice["the network's mask"].append(pixel_f1(mask[inside], wanted))
            for method, kept in pairs.items():
                found = meter(frame, np.array(lesion.region), method)
                if isinstance(found, str):
                    continue
                if method == "profile":
                    outline = rasterise([found.lumen], sample.shape)[inside]
                    dice["the reported outline"].append(pixel_f1(outline, wanted))
                # The masks leave some branches out, and those have no width to compare with.
                if (widths := mask_widths(true, found, lesion.box)) is not None:
                    kept.append((found.mld_px, *widths))
    print_table(
        ["Dice inside lesion boxes", "boxes", "mean", "median"],
        [[k, len(x), f"{np.mean(x):.3f}", f"{np.median(x):.3f}"] for k, x in dice.items()],
    )
    rows = []
    for method, kept in pairs.items():
        mld, least, there = np.array(kept).T
        errors = error_text(mld - least, 2), error_text(mld - there, 2)
        rows.append([method, len(mld), *errors, f"{np.corrcoef(mld, least)[0, 1]:.2f}"])
    header = ["lesions", "against the mask's MLD", "against its width there", "correlation of MLDs"]
    print_table(["MLD, px", *header], rows)


def mask_widths(mask: Frame, found: Measurement, box: Box) -> tuple[float, float] | None:
    """The mask's least width across the centreline in the box, and its width at the MLD."""
    points = np.array(found.centreline)
    centre, across = points @ [1, 1j], np.arange(-100, 101) / 4
    grid = centre[:, None] + normals(centre)[:, None] * across - (0.5 + 0.5j)
    x, y = grid.real.astype(np.float32), grid.imag.astype(np.float32)
    inside = cv2.remap(mask, x, y, cv2.INTER_LINEAR) > 0.5
    start = np.argmin(np.where(inside, np.abs(across), np.inf), axis=1)
    runs = np.cumsum(~inside, axis=1)
    own = inside & (runs == np.take_along_axis(runs, start[:, None], axis=1))
    widths = own.sum(axis=1) / 4 * (np.abs(across[start]) < found.reference_px / 2)
    in_box = ((points >= box[:2]) & (points <= box[2:])).all(axis=1)
    if not in_box.any() or widths[in_box].min() == 0:
        return None
    widths = smooth(widths, 1.0)
    throat = found.curve.position_px.index(found.curve.mld_position_px)
    return float(widths[in_box].min()), float(widths[throat])


def box_of(region: np.ndarray) -> Box:
    (x0, y0), (x1, y1) = region.min(axis=0).tolist(), region.max(axis=0).tolist()
    return x0, y0, x1, y1


def ds_of(results: list[Measurement | str]) -> np.ndarray:
    return np.array([np.nan if isinstance(x, str) else x.ds_percent for x in results])
