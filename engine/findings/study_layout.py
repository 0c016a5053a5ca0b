"""A study as study.json, both ways. docs/python.md describes each key.

Only the runs are read back: all else follows from them.
"""

import json
from datetime import datetime
from functools import cache
from typing import Any

from engine.findings import layout, study_wording, wording
from engine.findings.analysis import Analysis
from engine.findings.layout import Json
from engine.findings.review import Signature
from engine.findings.sighting import Sighting, StudyRun
from engine.findings.study import ARTERIES, Study, StudyLesion
from engine.findings.view import View

FORMAT = 1
"""Keys may be added within a format; none changes its meaning."""

_FIGURES = (
    *("id", "frame", "kind", "ds_percent", "mld_px", "reference_px", "length_px"),
    *("mld_mm", "reference_mm", "length_mm"),
)


def to_json(study: Study) -> str:
    stored = {
        "format": FORMAT,
        "study_uid": study.id,
        "summary": study_wording.headline(study),
        "statement": wording.notice(bool(study.signature)),
        "arteries": {artery: study.coverage(artery) for artery in ARTERIES},
        "lesions": [_lesion_dict(study, lesion) for lesion in study.lesions],
        "runs": [
            {
                "name": study.name_of(run),
                "status": run.analysis.status,
                "view": _views().dump_python(run.view, mode="json"),
                "analysis": layout.to_dict(run.analysis),
            }
            for run in study.runs
        ],
    }
    if study.signature:
        stored["signature"] = {"name": study.signature.name, "at": study.signature.at.isoformat()}
    return json.dumps(stored, allow_nan=False)


def from_json(text: str | bytes) -> Study:
    """Raises ValueError for other text."""
    try:
        stored = json.loads(text)
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']!r}; install a later release")
        runs = tuple(
            StudyRun(
                _views().validate_python(x["view"]), Analysis.from_json(json.dumps(x["analysis"]))
            )
            for x in stored["runs"]
        )
        signed = stored.get("signature")
        signature = signed and Signature(signed["name"], datetime.fromisoformat(signed["at"]))
        return Study(stored["study_uid"], runs, signature)
    except KeyError as error:
        raise ValueError(f"This is not a study: it has no {error}.") from error
    except (RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"This is not a study that can be read: {error}") from error


def view_to_json(view: View) -> str:
    return _views().dump_json(view).decode()


def view_from_json(text: str) -> View:
    return _views().validate_json(text)


@cache
def _views() -> Any:
    from pydantic import TypeAdapter  # Slow to import.

    return TypeAdapter(View)


def _lesion_dict(study: Study, lesion: StudyLesion) -> Json:
    return {
        **{name: getattr(lesion, name) for name in ("number", "site", "artery", "segments")},
        **_sighting_dict(lesion.lead),
        "views": [_sighting_dict(sighting) for sighting in lesion.sightings],
        "may_be": lesion.may_be,
        "notes": study_wording.notes(study, lesion),
    }


def _sighting_dict(sighting: Sighting) -> Json:
    view, figures = sighting.run.view, layout.lesion_dict(sighting.run.analysis, sighting.lesion)
    return {
        "run": view.id,
        "projection": view.projection(sighting.lesion.frame_index),
        **{name: figures[name] for name in _FIGURES},
    }
