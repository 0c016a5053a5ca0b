"""A stored run as pictures for a browser, decoded one frame at a time."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from dicom_node.reading.source import Source, open_source
from dicom_node.reading.support import UnreadableError
from storage.errors import StorageError
from storage.schema import FINISHED_JOBS, Row
from storage.store import Store

JPEG_QUALITY = 92
THUMBNAIL_PX = 320
# A cine leaves the other cores to receiving and analysis.
_decoding = threading.Lock()


@dataclass(frozen=True)
class Cine:
    source: Source
    rows: int
    columns: int
    black: float
    white: float
    """One window for the whole run, since a window for each frame would flicker."""

    @property
    def frame_count(self) -> int:
        return len(self.source.run.frames)

    def jpeg(self, index: int, is_thumbnail: bool = False) -> bytes:
        with _decoding:
            try:
                frame = self.source.run.frames[index]
            except UnreadableError as error:
                raise StorageError(f"Frame {index + 1} cannot be shown: {error}.") from error
        spread = (frame - self.black) * (255 / (self.white - self.black))
        grey = np.clip(spread + 0.5, 0, 255).astype(np.uint8)
        if self.source.hidden is not None:
            grey[self.source.hidden] = 0
        zoom = THUMBNAIL_PX / max(grey.shape)
        size = max(round(self.columns * zoom), 1), max(round(self.rows * zoom), 1)
        shown = cv2.resize(grey, size, interpolation=cv2.INTER_AREA) if is_thumbnail else grey
        return cv2.imencode(".jpg", shown, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()


def open_cine(store: Store, job: Row) -> Cine:
    """Only a run that a worker has survived is decoded in the node's own process."""
    if job.file is None:
        raise StorageError("The node does not hold this object's pixels.")
    if job.state not in FINISHED_JOBS or job.folder is None:
        raise StorageError("The run can be shown once a worker has read it.")
    try:
        with _decoding:
            return _open(store.spool.path(job.file))
    except (UnreadableError, FileNotFoundError) as error:
        cause = error if isinstance(error, UnreadableError) else "its file is gone"
        raise StorageError(f"The run cannot be shown: {cause}.") from error


@lru_cache(maxsize=32)
def _open(path: Path) -> Cine:
    source = open_source(path)
    middle = source.run.frames[len(source.run.frames) // 2]
    darkest, brightest = map(float, np.percentile(middle[::4, ::4], (0.1, 99.8)))
    margin = max(0.1 * (brightest - darkest), 0.05)
    rows, columns = middle.shape
    return Cine(source, rows, columns, max(darkest - margin, 0), min(brightest + margin, 1))
