"""The frames of one reviewed run, each with what a person has judged on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from dicom_node.reading.source import Source
from dicom_node.reading.support import SECONDARY_CAPTURES
from dicom_node.results.window import Window
from dicom_node.training_set.lettering import Grey, lettering
from engine.findings import Analysis, Box, Lesion

_MOTION_SHARE = 0.1
"""Of the frame's side: how far a beat may carry a lesion that was not followed."""
_FOLLOWED_SHARE = 0.02
_MID_GREY = 128


@dataclass(frozen=True)
class Labelled:
    grey: Grey
    lesions: list[Lesion]
    rejected: list[Lesion]


def may_show_text(source: Source) -> bool:
    """Of such a run, lettering is either declared, usual, or hard to tell from anatomy."""
    header = source.header
    if header is None:
        return True
    if (declared := str(header.get("BurnedInAnnotation", "")).upper()) in ("YES", "NO"):
        return declared == "YES"
    return header.get("SOPClassUID") in SECONDARY_CAPTURES or len(source.run.frames) == 1


def labelled_frames(source: Source, analysis: Analysis) -> Iterator[Labelled | None]:
    """The frames that lesions were judged on, or else the key frame. None: text lies on a label."""
    judged = (*analysis.lesions, *analysis.rejected)
    frames, last = source.run.frames, len(source.run.frames) - 1
    for index in sorted({x.frame_index for x in judged} or {analysis.key_index or 0}):
        window = Window.around(frames[index])
        grey = window.show(frames[index], None)
        spread = {last * quarter // 4 for quarter in range(5)} - {index}
        text = lettering(grey, [window.show(frames[other], None) for other in spread])
        here = [x for x in judged if x.frame_index == index]
        labels = _area(grey, [x.box for x in here])
        if (text & labels).any():
            yield None
            continue
        # A lesion that is outlined on another frame would be learned here as a healthy vessel.
        elsewhere = [x for x in analysis.lesions if x not in here] + list(analysis.hidden_stenoses)
        unlabelled = _area(grey, [_where(x, index, max(grey.shape)) for x in elsewhere]) & ~labels
        yield Labelled(
            _covered(grey, text | unlabelled),
            [x for x in here if x.verdict != "rejected"],
            [x for x in here if x.verdict == "rejected"],
        )


def _where(lesion: Lesion, frame_index: int, side_px: int) -> Box:
    """A box that holds it in that frame."""
    point = lesion.points.get(frame_index)
    margin = side_px * (_FOLLOWED_SHARE if point else _MOTION_SHARE)
    dx, dy = np.subtract(point or lesion.point, lesion.point)
    x0, y0, x1, y1 = lesion.box
    return x0 + dx - margin, y0 + dy - margin, x1 + dx + margin, y1 + dy + margin


def _area(grey: Grey, boxes: list[Box]) -> NDArray[np.bool_]:
    area = np.zeros(grey.shape, bool)
    for box in boxes:
        x0, y0, x1, y1 = (max(round(edge), 0) for edge in box)
        area[y0:y1, x0:x1] = True
    return area


def _covered(grey: Grey, area: NDArray[np.bool_]) -> Grey:
    """With the average of what lies around, so that nothing of the area's own pixels is left."""
    if not area.any():
        return grey
    # The small weight everywhere gives the middle of a wide area a grey too.
    known, reach = (~area).astype(np.float32), (max(grey.shape) // 4 | 1,) * 2
    around = cv2.GaussianBlur(grey * known, reach, 0) + 1e-4 * _MID_GREY
    around /= cv2.GaussianBlur(known, reach, 0) + 1e-4
    return np.where(area, around.round(), grey).astype(np.uint8)
