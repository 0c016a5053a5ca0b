"""Contact sheets of measured lesions, to judge by eye."""

from collections.abc import Sequence

import cv2
import numpy as np

from engine.findings import Box, Measurement, Outline
from engine.findings.run import Frame
from engine.findings.shapes import box_outline

TILE_PX, COLUMNS = 220, 8


def contact_sheet(lesions: Sequence[tuple[Frame, Box, Measurement | str]]) -> np.ndarray:
    tiles = [_tile(*lesion) for lesion in lesions]
    return np.vstack([np.hstack(tiles[n : n + COLUMNS]) for n in range(0, len(tiles), COLUMNS)])


def _tile(frame: Frame, box: Box, found: Measurement | str) -> np.ndarray:
    corners = np.reshape(box, (2, 2))
    zoom = TILE_PX / (np.ptp(corners, axis=0).max() + 70)
    shift = (TILE_PX - 1) / 2 - corners.mean(axis=0) * zoom
    grey = cv2.warpAffine(
        frame,
        np.c_[zoom * np.eye(2), shift + zoom / 2],
        (TILE_PX, TILE_PX),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
    grey = np.interp(grey, (grey.min(), grey.max()), (0, 255)).astype(np.uint8)
    tile = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)

    def draw(outline: Outline, colour: tuple[int, int, int], thickness: int = 1) -> None:
        points = np.round((np.array(outline) * zoom + shift) * 8).astype(np.int32)
        cv2.polylines(tile, [points], True, colour, thickness, cv2.LINE_AA, shift=3)

    draw(box_outline(box), (255, 150, 0))
    if isinstance(found, str):
        caption = found
    else:
        draw(found.lumen, (0, 255, 255))
        draw(found.mld_line, (0, 0, 255), 2)
        caption = f"DS {found.ds_percent:.0f}: {found.mld_px:.1f} of {found.reference_px:.1f} px"
    tile[:16] = 0
    cv2.putText(tile, caption, (2, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255,) * 3, 1, cv2.LINE_AA)
    return tile
