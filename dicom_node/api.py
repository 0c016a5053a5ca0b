"""What `import angionode` offers. docs/python.md is its reference."""

import copy
import io
import operator
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import get_args

import numpy as np
import pydicom
from PIL import Image

from dicom_node.process import Assumed, analyse_source, process
from dicom_node.reading.content import Blob
from dicom_node.reading.source import Pictures, Source
from dicom_node.reading.support import missing_uid
from dicom_node.results.canvas import as_png
from dicom_node.results.files import write_objects, write_results
from dicom_node.results.kinds import DEFAULT_KINDS, KINDS, Kind
from dicom_node.results.outcome import Outcome
from engine.arrays import run_from_array
from engine.errors import RequestError, UnreadableError
from engine.findings import Analysis, Box, Method
from engine.findings.record import USUAL_MIN_DS_PERCENT
from engine.findings.run import Calibration
from engine.inference.bundle import MANIFEST, SHIPPED
from engine.options import Device, EngineOptions
from engine.pipeline import Engine

AnyPath = str | os.PathLike[str]
_PATH = str, os.PathLike


@dataclass(frozen=True, repr=False, eq=False)
class Result(Analysis):
    """An analysis that still has its run at hand, so that it can be drawn and written as DICOM."""

    _outcome: Outcome | None = field(default=None, kw_only=True)

    def __eq__(self, other: object) -> bool:
        return self._record() == (other._record() if isinstance(other, Result) else other)

    def __hash__(self) -> int:
        return hash(self._record())

    def picture(self) -> Image.Image:
        """The report picture: the frame with its marks, and each lesion's close-up and curve."""
        page = self._drawable().page
        if page is None:
            raise ValueError(f"There is no frame to draw. {self.summary}")
        return Image.fromarray(page)

    def write(self, folder: AnyPath) -> list[Path]:
        """Writes the files that `angionode analyze` would, in place of earlier results there."""
        written = write_results(self._drawable(), Path(folder))
        paths = [written.result_json, written.picture_png, *(x.path for x in written.objects)]
        return [path for path in paths if path]

    def write_dicom(self, folder: AnyPath, kinds: Collection[Kind] = DEFAULT_KINDS) -> list[Path]:
        """Writes the DICOM objects, which carry the source's patient data, in sending order."""
        outcome = self._drawable()
        if isinstance(kinds, str) or not set(kinds) <= set(KINDS):
            raise ValueError(f"kinds must be a list of some of {', '.join(map(repr, KINDS))}.")
        if outcome.header is None:
            raise ValueError("DICOM objects need a DICOM source. Use write() for the other files.")
        if self.status != "analysed":
            raise ValueError(f"Only an analysed run has DICOM objects. {self.summary}")
        if missing_uid(outcome.header):
            raise ValueError(f"{self.detail} Use write() for the other files.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        return [made.path for made in write_objects(outcome, Path(folder), kinds)]

    def _repr_png_(self) -> bytes | None:
        page = self._drawable().page if self._outcome else None
        return None if page is None else as_png(page)

    def _record(self) -> Analysis:
        return Analysis(**{name: x for name, x in vars(self).items() if name != "_outcome"})

    def _drawable(self) -> Outcome:
        if self._outcome is None:
            raise ValueError("This result was read back without its run. Analyse the run again.")
        # `dataclasses.replace` may have changed the findings since.
        if missing := [n + 1 for n in self.frame_indices if n not in self._outcome.greys]:
            raise ValueError(
                f"Frame {missing[0]} was not kept with this result. To draw what was left out, "
                "analyse the run again with a lower min_ds_percent."
            )
        same = self == self._outcome.analysis
        return self._outcome if same else replace(self._outcome, analysis=self._record())


def analyze(
    source: AnyPath | Sequence[AnyPath] | pydicom.Dataset | np.ndarray,
    *,
    pixel_mm: float | tuple[float, float] | None = None,
    frame_ms: float | None = None,
    frame: int | None = None,
    box: Sequence[float] | None = None,
    min_ds_percent: float = USUAL_MIN_DS_PERCENT,
    method: Method = "profile",
    model: AnyPath | None = None,
    device: Device = "auto",
) -> Result:
    """Finds, outlines and measures the stenoses in one frame or run.

    Args:
        source: A DICOM, picture or clip file; a list of pictures that are the frames of a run; a
            pydicom Dataset; or an array with contrast medium dark: a frame or a run of frames,
            grey or with a last axis of colours.
        pixel_mm: A pixel's size at the heart, or its height and width. It replaces a header's.
            Where that says that pixels are not square, one number is their width.
        frame_ms: The time between frames, where the source states none; by default 1000 / 15.
        frame: Analyse only this frame, counted from 1.
        box: Measure the vessel through the middle of x0, y0, x1, y1, however mild it is.
        min_ds_percent: Narrowings measured as milder go to `left_out`, not to `lesions`.
        method: How diameters are measured.
        model: A model bundle's folder, in place of the shipped one.
        device: Where the networks run.

    Raises:
        TypeError, ValueError: An argument is wrong, or the file is damaged.
        OSError: The file cannot be opened.
    """
    _check_choice("method", method, get_args(Method))
    _check_choice("device", device, get_args(Device))
    if not (frame_ms is None or isinstance(frame_ms, Real)):
        raise TypeError(f"frame_ms must be a number of milliseconds, not {frame_ms!r}.")
    if not (isinstance(min_ds_percent, Real) and 0 <= min_ds_percent <= 100):
        raise ValueError(f"min_ds_percent must be from 0 to 100, not {min_ds_percent!r}.")
    index, corners = _frame_index(frame), _box(box)
    calibration = None if pixel_mm is None else Calibration.given(pixel_mm)
    folder = Path(model).resolve() if model else SHIPPED
    options = EngineOptions(folder, device, method=method, min_ds_percent=float(min_ds_percent))

    if isinstance(source, np.ndarray):
        run = replace(run_from_array(source), frame_ms=frame_ms)
        outcome = analyse_source(Source(run), _engine(options), index, corners, calibration)
    else:
        outcome = process(
            _blob(source),
            _engine(options),
            frame_index=index,
            box=corners,
            calibration=calibration,
            assumed=Assumed(frame_ms=frame_ms),
        )
    analysis = outcome.analysis
    if analysis.status == "failed":
        error = RequestError if analysis.reason == "bad request" else UnreadableError
        raise error(analysis.detail)
    return Result(**vars(analysis), _outcome=outcome)


def _engine(options: EngineOptions) -> Engine:
    manifest = (options.model or SHIPPED) / MANIFEST
    return _loaded(options, manifest.read_bytes() if manifest.is_file() else b"")


@lru_cache(2)
def _loaded(options: EngineOptions, manifest: bytes) -> Engine:
    """The manifest is part of the key, so that a bundle trained again in place is loaded again."""
    return Engine(options)


def _blob(source: object) -> Blob | Pictures:
    if isinstance(source, list | tuple) and source and all(isinstance(x, _PATH) for x in source):
        return tuple(map(Path, source))
    if isinstance(source, pydicom.Dataset):
        if "PixelData" not in source:
            raise ValueError("The Dataset has no pixels. Read it without stop_before_pixels.")
        if "SOPClassUID" not in source:
            raise ValueError("The Dataset has no SOPClassUID. Set one, or give its pixel_array.")
        dataset, buffer = copy.deepcopy(source), io.BytesIO()
        dataset.ensure_file_meta()
        dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ExplicitVRLittleEndian)
        dataset.preamble = bytes(128)
        pydicom.dcmwrite(buffer, dataset)
        return buffer.getvalue()
    if not isinstance(source, _PATH):
        raise TypeError(
            f"Give a path, a pydicom Dataset or a NumPy array, not {type(source).__name__}. "
            "np.asarray makes an array of a PIL image or a list of frames."
        )
    if Path(source).is_dir():
        raise IsADirectoryError(
            f"{source} is a folder. Call analyze on each file in it, or on a list of frames."
        )
    return Path(source)


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def _frame_index(frame: int | None) -> int | None:
    if frame is None:
        return None
    if not isinstance(frame, int | np.integer) or frame < 1:
        raise ValueError(f"frame must be a whole number counted from 1, not {frame!r}.")
    return operator.index(frame) - 1


def _box(box: Sequence[float] | None) -> Box | None:
    if box is None:
        return None
    try:
        x0, y0, x1, y1 = np.asarray_chkfinite(box, float).tolist()
        return float(x0), float(y0), float(x1), float(y1)
    except (TypeError, ValueError):
        raise ValueError(f"box must be four numbers, x0, y0, x1, y1, not {box!r}.") from None
