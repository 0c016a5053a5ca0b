"""The content of result.json. The SR takes its figures from here, so the two cannot differ."""

from collections.abc import Iterable
from typing import Any

from dicom_node.results import wording
from engine.findings import Analysis, Lesion, Measurement, Point

FORMAT = 1
MEASURED = (
    *("lumen", "mld_point", "mld_line", "mld_px", "reference_px", "length_px", "ds_percent"),
    *("mld_mm", "reference_mm", "length_mm", "area_stenosis_percent", "method", "curve"),
)


def summarise(analysis: Analysis) -> dict[str, Any]:
    calibration = analysis.calibration
    return {
        "format": FORMAT,
        "status": analysis.status,
        "reason": analysis.reason,
        "summary": wording.headline(analysis),
        "statement": wording.RESEARCH_USE,
        "model": analysis.model,
        "key_frame": None if analysis.key_index is None else analysis.key_index + 1,
        "mm_per_pixel": calibration and _rounded((calibration.row_mm, calibration.column_mm), 6),
        "calibration": calibration and calibration.method,
        "lesions": [lesion_summary(analysis, lesion) for lesion in analysis.lesions],
    }


def lesion_summary(analysis: Analysis, lesion: Lesion) -> dict[str, Any]:
    measurement = lesion.measurement
    return {
        "box": _rounded(lesion.box),
        "score": round(float(lesion.score), 3),
        "artery": lesion.artery,
        "segment": lesion.segment,
        "reason": lesion.unmeasured_reason,
        "region": _points(lesion.region),
        **(_measured(analysis, measurement) if measurement else dict.fromkeys(MEASURED)),
        "ds_spread": None if lesion.ds_spread is None else round(float(lesion.ds_spread), 1),
    }


def _measured(analysis: Analysis, measurement: Measurement) -> dict[str, Any]:
    lengths = {
        "mld": measurement.mld_px,
        "reference": measurement.reference_px,
        "length": measurement.length_px,
    }
    in_mm = {name: analysis.to_mm(px) for name, px in lengths.items()}
    curve = measurement.curve
    return {
        "lumen": _points(measurement.lumen),
        "mld_point": _rounded(measurement.mld_point),
        "mld_line": _points(measurement.mld_line),
        **{f"{name}_px": round(float(px), 3) for name, px in lengths.items()},
        "ds_percent": round(float(measurement.ds_percent), 2),
        **{f"{name}_mm": mm and round(float(mm), 4) for name, mm in in_mm.items()},
        "area_stenosis_percent": round(float(measurement.area_stenosis_percent), 2),
        "method": measurement.method,
        "curve": {
            "position_px": _rounded(curve.position_px),
            "diameter_px": _rounded(curve.diameter_px),
            "reference_px": _rounded(curve.reference_px),
            "mld_position_px": round(float(curve.mld_position_px), 2),
            "lesion_span_px": _rounded(curve.lesion_span_px),
        },
    }


def _rounded(values: Iterable[float], decimals: int = 2) -> list[float]:
    return [round(float(value), decimals) for value in values]


def _points(points: Iterable[Point]) -> list[list[float]]:
    return [_rounded(point) for point in points]
