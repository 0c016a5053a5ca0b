"""The process that reads pixels for a person's edits. `gauge` asks it.

It is not a worker, so that an edit never waits for a run's analysis.
"""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dicom_node.console.gauge import FoundCatheter, Place
from dicom_node.reading.source import open_source
from dicom_node.supervised import serve
from engine.errors import RequestError, UnreadableError
from engine.findings import Lesion, Point
from engine.findings.record import Ruler
from engine.findings.run import Run
from engine.findings.shapes import box_around
from engine.inference.bundle import BundleError
from engine.measure import Unmeasurable
from engine.measure.catheter import NoCatheter, measure_catheter, propose_catheter
from engine.options import EngineOptions
from engine.pipeline import Engine
from engine.temporal.examining import Examiner

_engine = lru_cache(1)(Engine)


@lru_cache(2)
def _run(path: Path) -> Run:
    return open_source(path).run


@lru_cache(4)
def _examiner(options: EngineOptions, path: Path, index: int) -> Examiner:
    return _engine(options).examiner(_run(path), index)


def _lesion(path: Path, options: EngineOptions, index: int, place: Place) -> Lesion | None:
    examiner = _examiner(options, path, index)
    region = examiner.between(place.clicks) if place.clicks else place.region
    box = box_around(region) if region else place.box
    return examiner.artery(box, region) if box else None


@lru_cache(8)
def _catheter(path: Path, click: tuple[int, Point] | None) -> FoundCatheter:
    """Kept, as the person first looks at it and then gives its size."""
    run = _run(path)
    if click is None:
        if proposed := propose_catheter(run):
            return _catheter(path, proposed)
        raise RequestError("No catheter could be proposed. Click it, if you see it.")
    found = measure_catheter(run, *click)
    one, other = (np.array(edge[len(edge) // 2]) for edge in found.edges)
    # The edges are rounded for drawing, and the scale must not be.
    half = (other - one) * found.width_px / np.hypot(*(other - one) * (1, run.pixel_aspect)) / 2
    (x0, y0), (x1, y1) = ((one + other) / 2 + [-half, half]).tolist()
    return FoundCatheter(click[1], Ruler(click[0], ((x0, y0), (x1, y1))), found.edges)


def _answer(question: tuple[str, Path, tuple[Any, ...]]) -> Any:
    """What was found, or a sentence that says why nothing was."""
    task, path, arguments = question
    try:
        return _lesion(path, *arguments) if task == "lesion" else _catheter(path, *arguments)
    except (BundleError, NoCatheter, RequestError) as error:
        return str(error)
    except (Unmeasurable, UnreadableError) as error:
        return f"That cannot be measured: {error}."
    except FileNotFoundError:
        return "That cannot be measured: the run's file is gone."


if __name__ == "__main__":
    # A person waits for it, so it comes before the workers.
    serve(_answer, niceness=0)
