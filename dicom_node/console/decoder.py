"""The process that decodes frames for the console. `cine` asks it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2

from dicom_node.reading.geometry import fits_frame
from dicom_node.reading.source import Source, open_source
from dicom_node.results.window import Window
from dicom_node.supervised import serve
from engine.errors import UnreadableError
from engine.findings.study import Study

JPEG_QUALITY = 92
THUMBNAIL_PX = 320
MARGIN = 0.1
"""Wider than for one frame, as the others may be darker or brighter."""


@dataclass(frozen=True)
class _Windowed:
    source: Source
    rows: int
    columns: int
    window: Window
    """One window for the whole run, since a window for each frame would flicker."""

    def jpeg(self, index: int, is_thumbnail: bool) -> bytes:
        grey = self.window.show(self.source.run.frames[index], self.source.hidden)
        zoom = THUMBNAIL_PX / max(grey.shape)
        size = max(round(self.columns * zoom), 1), max(round(self.rows * zoom), 1)
        shown = cv2.resize(grey, size, interpolation=cv2.INTER_AREA) if is_thumbnail else grey
        return cv2.imencode(".jpg", shown, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()


def _answer(question: tuple[Path | Study, dict[str, Any]]) -> dict[str, Any]:
    """The frame as a JPEG or, without one, the fields of a `cine.Cine`; or a study's report."""
    path, frame = question
    if isinstance(path, Study):
        return _report(path, frame)
    try:
        windowed = _open(path)
        if "scale" in frame:
            header = windowed.source.header
            return {"fits": header is None or fits_frame(header, frame["scale"], frame["index"])}
        if frame:
            return {"jpeg": windowed.jpeg(**frame)}
    except UnreadableError as error:
        return {"error": str(error)}
    except FileNotFoundError:
        return {"error": "its file is gone"}
    run = windowed.source.run
    size = {"frame_count": len(run.frames), "rows": windowed.rows, "columns": windowed.columns}
    return size | {"frame_ms": run.frame_ms, "pixel_aspect": run.pixel_aspect}


def _report(study: Study, files: dict[str, Path]) -> dict[str, Any]:
    # Showing a frame should not wait for these.
    from dicom_node.process import reopen_study
    from dicom_node.results.report.pdf import report_pdf

    outcome = reopen_study(study, files)
    if outcome is None:
        return {"error": "the node holds no DICOM run of this study"}
    return {"pdf": report_pdf(outcome)}


@lru_cache(maxsize=32)
def _open(path: Path) -> _Windowed:
    source = open_source(path)
    if source.header is None and source.run.frame_ms:
        # An uploaded clip is held in memory as a whole, so only the latest is kept.
        _open.cache_clear()
    middle = source.run.frames[len(source.run.frames) // 2]
    rows, columns = middle.shape
    return _Windowed(source, rows, columns, Window.around(middle, MARGIN))


if __name__ == "__main__":
    serve(_answer)
