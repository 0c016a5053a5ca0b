"""Changes to an image that must not move DS, and the tables that the benchmarks print."""

from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from engine.findings.run import Frame

Change = Callable[[Frame, np.ndarray], tuple[Frame, np.ndarray]]
"""From a frame and some (x, y) points on it to both changed alike."""


def turn(frame: Frame, points: np.ndarray) -> tuple[Frame, np.ndarray]:
    return np.ascontiguousarray(np.rot90(frame)), points[:, ::-1] * [1, -1] + [0, frame.shape[1]]


def flip(frame: Frame, points: np.ndarray) -> tuple[Frame, np.ndarray]:
    return np.ascontiguousarray(frame[:, ::-1]), points * [-1, 1] + [frame.shape[1], 0]


def double(frame: Frame, points: np.ndarray) -> tuple[Frame, np.ndarray]:
    doubled = cv2.resize(frame, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return np.clip(doubled, 0, 1), points * 2


CHANGES: dict[str, Change] = {"turned by 90°": turn, "flipped": flip, "doubled": double}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def print_steadiness(ds: np.ndarray, changed: dict[str, np.ndarray]) -> None:
    """DS is NaN where a lesion got no number."""
    rows = []
    for name, other in changed.items():
        moved = np.abs(other - ds)
        median, high = np.nanpercentile(moved, [50, 90])
        once = np.sum(np.isnan(ds) != np.isnan(other))
        rows.append([name, np.isfinite(moved).sum(), f"{median:.1f}", f"{high:.1f}", once])
    header = ["image", "lesions", "DS moves: median", "90th percentile", "a number in only one"]
    print_table(header, rows)


def error_text(errors: np.ndarray, digits: int) -> str:
    """The mean absolute error, and in brackets the bias."""
    return f"{np.nanmean(np.abs(errors)):.{digits}f} ({np.nanmean(errors):+.{digits}f})"
