"""The scores of whole runs as one page that needs no other file, with a picture of every run."""

import base64
from collections.abc import Sequence
from pathlib import Path

import cv2
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from engine.findings import wording
from engine.images import fitted_size, resize
from training.evaluation.runs.scoring import MEANINGS, RunScore
from training.evaluation.statistics import Estimate

SIDE_PX = 512


def render(title: str, figures: dict[str, Estimate], scores: Sequence[RunScore]) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    in_order = sorted(scores, key=lambda score: (bool(score.found), -score.others))
    return templates.get_template("page.html").render(
        title=title,
        figures={MEANINGS[name]: estimate for name, estimate in figures.items()},
        runs=[_shown(score) for score in in_order],
        wording=wording,
    )


def _shown(score: RunScore) -> dict[str, object]:
    analysis, run = score.analysis, score.run.open()
    wanted = score.found.frame_index if score.found else analysis.key_index or 0
    index = min(score.run.boxes, key=lambda n: abs(n - wanted))
    frame = run.frames[min(index, len(run.frames) - 1)]
    small = resize(frame, *fitted_size(frame.shape, SIDE_PX))
    jpeg = cv2.imencode(".jpg", cv2.convertScaleAbs(small, alpha=255))[1].tobytes()
    marks = [
        (
            lesion,
            next((x.point for x in lesion.observations if x.frame_index == index), lesion.point),
        )
        for lesion in (*analysis.lesions, *analysis.left_out)
    ]
    return {
        "score": score,
        "size": frame.shape[::-1],
        "image": base64.b64encode(jpeg).decode(),
        "boxes": score.run.boxes[index],
        "marks": marks,
        "index": index,
    }
