"""The frames of one reviewed run, each with what a person has judged on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from dicom_node.reading.source import Source
from dicom_node.reading.support import SECONDARY_CAPTURES
from dicom_node.results.window import Window
from dicom_node.training_set.lettering import Grey, lettering
from engine.findings import Analysis, Lesion

_MOTION_SHARE = 0.1
"""Of the frame's side: how far a beat may carry a lesion that was not followed."""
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
        rejected = [x for x in analysis.rejected if x.frame_index == index]
        # Unless it is labelled or covered, another frame's lesion is learned here as healthy.
        lesions = [_carried(x, index) for x in analysis.lesions if index in x.points]
        lost = [x for x in analysis.lesions if index not in x.points]
        labels = _area(grey, [*lesions, *rejected])
        unlabelled = _area(grey, [*lost, *analysis.hidden_stenoses], _MOTION_SHARE) & ~labels
        is_clear = not (text & labels).any()
        yield Labelled(_covered(grey, text | unlabelled), lesions, rejected) if is_clear else None


def _carried(lesion: Lesion, frame_index: int) -> Lesion:
    """Its box and region, moved to where it was followed in that frame."""
    dx, dy = np.subtract(lesion.points[frame_index], lesion.point).tolist()
    x0, y0, x1, y1 = lesion.box
    region = tuple((x + dx, y + dy) for x, y in lesion.region)
    return replace(lesion, box=(x0 + dx, y0 + dy, x1 + dx, y1 + dy), region=region)


def _area(grey: Grey, lesions: list[Lesion], margin_share: float = 0) -> NDArray[np.bool_]:
    area = np.zeros(grey.shape, bool)
    margins = np.array([-1, -1, 1, 1]) * margin_share * max(grey.shape)
    for lesion in lesions:
        x0, y0, x1, y1 = (lesion.box + margins).round().clip(0).astype(int)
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
