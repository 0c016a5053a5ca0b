"""The record as result.json, both ways. docs/python.md describes each key.

The file also holds what follows from the record, such as millimetres and words, for programs that
only read it. Reading it back ignores those.
"""

import json
from dataclasses import asdict, fields
from functools import cache
from typing import Any

from engine.findings import wording
from engine.findings.lesion import Lesion
from engine.findings.measurement import Measurement
from engine.findings.reasons import CAUSES, REFUSALS
from engine.findings.record import Record, Settings

FORMAT = 1
"""Keys may be added within a format; none changes its meaning."""

_STORED = tuple(field.name for field in fields(Measurement) if field.name != "anchors_px")
_DERIVED = ("mld_point", "ds_percent", "area_stenosis_percent")
_LENGTHS = ("mld", "reference", "length", "proximal_reference", "distal_reference")
_REFUSAL_CODES = {words: code for code, words in REFUSALS.items()}
_CAUSE_CODES = {words: code for code, words in CAUSES.items()}

Json = dict[str, Any]


def to_dict(record: Record) -> Json:
    calibration = record.calibration
    return {
        "format": FORMAT,
        "status": record.status,
        "reason": wording.why_not_analysed(record),
        "reason_code": record.reason,
        "detail": record.detail,
        "summary": wording.headline(record),
        "statement": wording.RESEARCH_USE,
        "model": record.model,
        "settings": record.settings and _settings_dict(record.settings),
        "extent": record.extent and asdict(record.extent),
        "arteries": record.arteries,
        "key_frame": _shifted(record.key_index, 1),
        "mm_per_pixel": calibration and [calibration.row_mm, calibration.column_mm],
        "calibration": calibration and calibration.method,
        "lesions": [lesion_dict(record, lesion) for lesion in record.lesions],
        "left_out": [lesion_dict(record, lesion) for lesion in record.left_out],
        **({"review": _review_dict(record)} if record.reviewers else {}),
    }


def _review_dict(record: Record) -> Json:
    lengths = [ruler.length_px(record.pixel_aspect) for ruler in record.rulers]
    return {
        "reviewers": record.reviewers,
        "rejected": [lesion_dict(record, lesion) for lesion in record.rejected],
        "rulers": [
            {
                "frame": x.frame_index + 1,
                "line": x.line,
                "length_px": px,
                "length_mm": record.to_mm(px),
            }
            for x, px in zip(record.rulers, lengths, strict=True)
        ],
        "calibration_object_mm": record.calibration and record.calibration.object_mm,
    }


def lesion_dict(record: Record, lesion: Lesion) -> Json:
    measured = lesion.measurement
    figures: Json = {name: measured and getattr(measured, name) for name in (*_STORED, *_DERIVED)}
    anchors = {"anchors_px": measured and measured.anchors_px}
    lengths = {name: figures[f"{name}_px"] for name in _LENGTHS}
    return {
        **{name: getattr(lesion, name) for name in ("id", "frame", "kind", "site", "box", "score")},
        **{name: getattr(lesion, name) for name in ("artery", "segment", "segments", "region")},
        "reason": lesion.reason and REFUSALS[lesion.reason],
        "reason_code": lesion.reason,
        **figures,
        **{f"{name}_mm": None if px is None else record.to_mm(px) for name, px in lengths.items()},
        "curve": measured and vars(measured.curve),
        "ds_spread": lesion.ds_spread,
        "ds_interval": lesion.ds_interval,
        "observations": [
            {
                "frame": seen.frame_index + 1,
                "point": seen.point,
                "ds_percent": seen.ds_percent,
                "reason_code": seen.reason,
            }
            for seen in lesion.observations
        ],
        **({"review": asdict(lesion.review), **anchors} if lesion.review else {}),
    }


def _settings_dict(settings: Settings) -> Json:
    values = asdict(settings)
    return values | {"frame": _shifted(values.pop("frame_index"), 1)}


def from_json(text: str | bytes) -> Record:
    try:
        stored = json.loads(text)
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']!r}; install a later release")
        return _validator().validate_python(_record_fields(stored))
    except KeyError as error:
        raise ValueError(f"This is not an analysis: it has no {error}.") from error
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"This is not an analysis that can be read: {error}") from error


@cache
def _validator() -> Any:
    from pydantic import TypeAdapter  # Slow to import, and only reading needs it.

    return TypeAdapter(Record)


def _record_fields(stored: Json) -> Json:
    spacing, settings = stored["mm_per_pixel"], stored.get("settings")
    review = stored.get("review", {})
    return {
        **{name: stored.get(name) for name in ("model", "extent", "arteries")},
        **_cause(stored),
        "status": stored["status"],
        "key_index": _shifted(stored["key_frame"], -1),
        "calibration": spacing
        and {
            "row_mm": spacing[0],
            "column_mm": spacing[1],
            "method": stored["calibration"],
            "object_mm": review.get("calibration_object_mm"),
        },
        "settings": settings and settings | {"frame_index": _shifted(settings["frame"], -1)},
        "lesions": [_lesion_fields(x, stored["key_frame"]) for x in stored["lesions"]],
        "left_out": [_lesion_fields(x, stored["key_frame"]) for x in stored.get("left_out", ())],
        "reviewers": review.get("reviewers", ()),
        "rejected": [_lesion_fields(x, 1) for x in review.get("rejected", ())],
        "rulers": [x | {"frame_index": x["frame"] - 1} for x in review.get("rulers", ())],
    }


def _cause(stored: Json) -> Json:
    if "reason_code" in stored:
        return {"reason": stored["reason_code"], "detail": stored["detail"]}
    # The first release wrote the words alone.
    words = stored["reason"]
    if words is None or words in _CAUSE_CODES:
        return {"reason": _CAUSE_CODES.get(words)}
    usual = "unreadable" if stored["status"] == "failed" else "not an angiogram"
    return {"reason": usual, "detail": words}


def _lesion_fields(stored: Json, key_frame: int) -> Json:
    """The first release had one frame for all lesions, one segment, and no ids or codes."""
    words, segment = stored["reason"], stored["segment"]
    return {
        **{name: stored[name] for name in ("box", "score", "region", "artery", "ds_spread")},
        "id": stored.get("id", ""),
        "ds_interval": stored.get("ds_interval"),
        "review": stored.get("review"),
        "frame_index": stored.get("frame", key_frame) - 1,
        "measurement": None
        if words
        else {x: stored[x] for x in (*_STORED, "anchors_px") if x in stored},
        "reason": words and stored.get("reason_code", _REFUSAL_CODES.get(words, "unknown")),
        "segments": stored.get("segments", [segment] if segment else []),
        "observations": [
            seen | {"frame_index": seen["frame"] - 1, "reason": seen["reason_code"]}
            for seen in stored.get("observations", ())
        ],
    }


def _shifted(frame: int | None, by: int) -> int | None:
    """The record counts frames from 0, and the file from 1."""
    return None if frame is None else frame + by
