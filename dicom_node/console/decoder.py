"""The process that decodes frames for the console. `cine` asks it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dicom_node.reading.source import Source, open_source
from dicom_node.supervised import serve
from engine.errors import UnreadableError

JPEG_QUALITY = 92
THUMBNAIL_PX = 320


@dataclass(frozen=True)
class _Windowed:
    source: Source
    rows: int
    columns: int
    black: float
    white: float
    """One window for the whole run, since a window for each frame would flicker."""

    def jpeg(self, index: int, is_thumbnail: bool) -> bytes:
        spread = (self.source.run.frames[index] - self.black) * (255 / (self.white - self.black))
        grey = np.clip(spread + 0.5, 0, 255).astype(np.uint8)
        if self.source.hidden is not None:
            grey[self.source.hidden] = 0
        zoom = THUMBNAIL_PX / max(grey.shape)
        size = max(round(self.columns * zoom), 1), max(round(self.rows * zoom), 1)
        shown = cv2.resize(grey, size, interpolation=cv2.INTER_AREA) if is_thumbnail else grey
        return cv2.imencode(".jpg", shown, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()


def _answer(question: tuple[Path, dict[str, Any]]) -> dict[str, Any]:
    """The frame as a JPEG or, without one, the fields of a `cine.Cine`."""
    path, frame = question
    try:
        windowed = _open(path)
        if frame:
            return {"jpeg": windowed.jpeg(**frame)}
    except UnreadableError as error:
        return {"error": str(error)}
    except FileNotFoundError:
        return {"error": "its file is gone"}
    run = windowed.source.run
    size = {"frame_count": len(run.frames), "rows": windowed.rows, "columns": windowed.columns}
    return size | {"frame_ms": run.frame_ms, "pixel_aspect": run.pixel_aspect}


@lru_cache(maxsize=32)
def _open(path: Path) -> _Windowed:
    source = open_source(path)
    middle = source.run.frames[len(source.run.frames) // 2]
    darkest, brightest = map(float, np.percentile(middle[::4, ::4], (0.1, 99.8)))
    margin = max(0.1 * (brightest - darkest), 0.05)
    rows, columns = middle.shape
    return _Windowed(source, rows, columns, max(darkest - margin, 0), min(brightest + margin, 1))


if __name__ == "__main__":
    serve(_answer)
