"""Results in the forms that other tools read: masks, and one CSV and COCO file for all inputs."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dicom_node.results.outcome import Outcome
from dicom_node.tables import LESION_COLUMNS, csv_line, lesion_values
from engine.findings import Analysis, wording

TABLE, COCO = "lesions.csv", "lesions.coco.json"
MASK_FILE = re.compile(r"(frame-\d+|lesion-\d+(-lumen)?)\.png")
COLUMNS = (
    *("input", "folder", "status", "summary", "frames", "key_frame", "lesion_count"),
    *("lesion", "id", "frame", "kind", "site", *LESION_COLUMNS, "reason", "calibration"),
    *("detail", "model", "notice"),
)
CATEGORIES = {"stenosis": 1, "possible occlusion": 2, "unmeasured": 3}

Results = Iterator[tuple[str, Path, Analysis]]
"""Each input's path, its folder and its analysis."""


def write_masks(outcome: Outcome, folder: Path) -> None:
    """Each lesion's masks, and the plain frames that they lie on."""
    analysis = outcome.analysis
    if analysis.status != "analysed":
        return
    for index, grey in outcome.greys.items():
        Image.fromarray(grey).save(folder / f"frame-{index + 1}.png")
    masks = zip(analysis.lesions, analysis.masks(), analysis.masks("lumen"), strict=True)
    for number, (lesion, region, lumen) in enumerate(masks, 1):
        Image.fromarray(region * np.uint8(255)).save(folder / f"lesion-{number}.png")
        if lesion.measurement:
            Image.fromarray(lumen * np.uint8(255)).save(folder / f"lesion-{number}-lumen.png")


def write_table(results: Results, out: Path) -> None:
    """A row for each lesion, and one for each input that has none."""
    with suppress(FileNotFoundError), (out / TABLE).open("rb") as earlier:
        if b"input" not in (heading := earlier.readline(200)) or b"folder" not in heading:
            raise FileExistsError(f"{out / TABLE} is not a table of ours, so it was left as it is.")
    partial = out / f".{TABLE}"
    with partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(csv_line(COLUMNS))
        for path, folder, analysis in results:
            for row in _rows(analysis):
                row |= {"input": path, "folder": folder.name}
                file.write(csv_line(row.get(name) for name in COLUMNS))
    partial.replace(out / TABLE)


def _rows(analysis: Analysis) -> list[dict[str, Any]]:
    is_analysed = analysis.status == "analysed"
    run = {
        "status": analysis.status,
        "summary": analysis.summary,
        "frames": analysis.extent and analysis.extent.frame_count,
        "key_frame": None if analysis.key_index is None else analysis.key_index + 1,
        "lesion_count": len(analysis.lesions) if is_analysed else None,
        "calibration": analysis.calibration and analysis.calibration.method,
        "detail": analysis.detail,
        "model": analysis.model,
        "notice": wording.RESEARCH_USE,
    }
    lesions = enumerate(analysis.lesions, 1)
    return [run | lesion_values(analysis, x) | {"lesion": number} for number, x in lesions] or [run]


def write_coco(results: Results, out: Path) -> None:
    """Of the inputs whose frames were written. A frame without a lesion has no annotation."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for _, folder, analysis in results:
        if analysis.key_index is None or analysis.extent is None:
            continue
        for index in analysis.frame_indices or (analysis.key_index,):
            name = f"{folder.name}/frame-{index + 1}.png"
            if not (out / name).is_file():
                continue
            size = {"width": analysis.extent.columns, "height": analysis.extent.rows}
            images.append({"id": len(images) + 1, "file_name": name, **size})
            for lesion, mask in zip(analysis.lesions, analysis.masks(), strict=True):
                if lesion.frame_index == index:
                    x0, y0, x1, y1 = lesion.box
                    annotations.append(
                        {
                            "id": len(annotations) + 1,
                            "image_id": len(images),
                            "category_id": CATEGORIES[lesion.kind],
                            "bbox": [x0, y0, x1 - x0, y1 - y0],
                            "segmentation": [np.ravel(lesion.region).tolist()],
                            "area": int(mask.sum()),
                            "iscrowd": 0,
                            "score": lesion.score,
                            "attributes": {"ds_percent": lesion.ds_percent, "site": lesion.site},
                        }
                    )
    coco = {
        "info": {"description": f"Model-labelled. {wording.RESEARCH_USE}"},
        "images": images,
        "annotations": annotations,
        "categories": [
            {"id": number, "name": kind.replace("unmeasured", "unmeasured lesion")}
            for kind, number in CATEGORIES.items()
        ],
    }
    (out / COCO).write_text(json.dumps(coco) + "\n")
