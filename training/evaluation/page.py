"""The evaluation as one page that needs no other file: tables, plots and the worst cases."""

import base64
import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from engine.findings.run import Frame
from training.evaluation.boxes import precision_curves
from training.evaluation.result import Result
from training.evaluation.scoring import Case

WORST_CASES = 8
COLOURS = {"labelled": "#00c896", "proposals": "#c77dff", "reported": "#e69f00"}


def render(result: Result, cases: Sequence[Case], explain: Callable[[Frame], Frame]) -> str:
    worst = sorted(cases, key=_merit)[:WORST_CASES]
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("page.html").render(
        result=result,
        colours=COLOURS,
        plots=_embed(_plots(result, cases), "png") if cases else None,
        worst=[(case, _embed(_picture(case, explain), "jpeg")) for case in worst],
    )


def _merit(case: Case) -> tuple[float, float]:
    """Lowest pixel F1 first and, among equals, the most lesions missed or invented."""
    counts = case.reported.counts
    boxes = counts["predicted"] + counts["labelled"]
    box_f1 = 2 * counts["box_hits"] / boxes if boxes else 1.0
    return case.reported.figures.get("pixel_f1", box_f1), 2 * counts["box_hits"] - boxes


def _plots(result: Result, cases: Sequence[Case]) -> Figure:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    curve, spread, steps = figure.subplots(1, 3)
    for section, frames in (
        ("proposals", [case.proposals for case in cases]),
        ("reported", [case.reported for case in cases]),
    ):
        precision = precision_curves([frame.ranking for frame in frames])[0]
        recall = np.linspace(0, 1, len(precision))
        curve.plot(recall, precision, color=COLOURS[section], label=section)
        f1 = [frame.figures["pixel_f1"] for frame in frames if "pixel_f1" in frame.figures]
        spread.hist(f1, bins=20, range=(0, 1), histtype="step", color=COLOURS[section], lw=1.5)
    by_score = result.pixel_f1_by_score
    steps.plot([*map(float, by_score)], [*by_score.values()], color=COLOURS["proposals"])
    curve.set(title="Boxes at IoU 0.5", xlabel="recall", ylabel="precision", ylim=(0, 1.02))
    curve.legend()
    spread.set(title="Frames by pixel F1", xlabel="pixel F1", ylabel="frames")
    steps.set(title="Operating point", xlabel="least score", ylabel="pixel F1", ylim=(0, 1))
    return figure


def _picture(case: Case, explain: Callable[[Frame], Frame]) -> Figure:
    frame = case.sample.read()
    rows, columns = frame.shape
    extent = (0, columns, rows, 0)
    figure = Figure(figsize=(10, 5))
    outlines, heat = figure.subplots(1, 2)
    figure.subplots_adjust(0, 0, 1, 1, 0.01)
    for axes in (outlines, heat):
        axes.imshow(frame, cmap="gray", extent=extent)
        axes.set_axis_off()
    heat.imshow(explain(frame), cmap="inferno", alpha=0.5, vmin=0, vmax=1, extent=extent)
    for name, width, polygons in (
        ("labelled", 1.2, [part for region in case.sample.lesions or () for part in region]),
        ("proposals", 1.0, [lesion.region for lesion in case.proposals.lesions]),
        ("reported", 1.4, [lesion.region for lesion in case.reported.lesions]),
    ):
        for polygon in polygons:
            outlines.fill(*np.transpose(polygon), fill=False, color=COLOURS[name], lw=width)
    return figure


def _embed(figure: Figure, kind: str) -> str:
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
