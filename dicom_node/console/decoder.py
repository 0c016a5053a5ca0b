"""The process that decodes frames for the console. It talks to `cine` as JSON over a socket."""

import base64
import json
import os
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dicom_node.logs import locate, silence_libraries
from dicom_node.reading.source import Source, open_source
from dicom_node.reading.support import UnreadableError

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


def main() -> None:
    # It ends with its socket, and not with a signal to the whole service.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.nice(5)
    silence_libraries()
    with Connection(int(sys.argv[1])) as line, suppress(EOFError, ConnectionError):
        while True:
            task = json.loads(line.recv_bytes())
            # Ends a hung decoder whose node has been killed.
            signal.alarm(2 * ceil(task["timeout_s"]))
            line.send_bytes(json.dumps(_answer(Path(task["file"]), task["frame"])).encode())
            signal.alarm(0)


def _answer(path: Path, frame: dict[str, Any]) -> dict[str, Any]:
    """The frame as a JPEG or, without one, the fields of a `cine.Cine`."""
    try:
        windowed = _open(path)
        if frame:
            return {"jpeg": base64.b64encode(windowed.jpeg(**frame)).decode()}
    except UnreadableError as error:
        return {"error": str(error)}
    except FileNotFoundError:
        return {"error": "its file is gone"}
    except Exception as error:  # noqa: BLE001 (told without its text, which may name a patient)
        return {"error": locate(error)}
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
    main()
