"""A lesion's marks on a view of the frame. None of them covers the narrowest place."""

import numpy as np

from dicom_node.results import canvas, style
from dicom_node.results.canvas import Pixels, View
from engine.findings import Lesion, Measurement
from engine.findings.shapes import box_outline

OUTWARD = np.array(box_outline((-1, -1, 1, 1)))


def badge(page: Pixels, lesion_number: int, x: float, y: float) -> None:
    canvas.disc(page, x, y, 11, style.REGION)
    canvas.text(page, str(lesion_number), x + 1, y + 6, 15, style.PAGE, align=0.5)


def mark_overview(view: View, lesion: Lesion, lesion_number: int) -> None:
    corners = view.place(box_outline(lesion.box)) + 3 * OUTWARD
    for index, corner in enumerate(corners):
        arms = corner + 0.22 * (corners[[index - 1, (index + 1) % 4]] - corner)
        canvas.line(view.area, [arms[0], corner, arms[1]], style.REGION, 2)
    mark_lumen(view, lesion, arrow_px=9)
    height, width, _ = view.area.shape
    places = np.clip(corners + 12 * OUTWARD, 12, (width - 12, height - 12))
    vessel = view.place(lesion.measurement.lumen if lesion.measurement else lesion.region)
    clearance = np.linalg.norm(places[:, None] - vessel, axis=2).min(axis=1)
    badge(view.area, lesion_number, *places[clearance.argmax()])


def mark_elsewhere(view: View, lesion: Lesion, lesion_number: int, frame_index: int) -> None:
    """Points to a lesion whose outlines belong to another frame, if this one shows it too."""
    for seen in lesion.observations:
        if seen.frame_index == frame_index:
            point = view.place(seen.point)
            away = np.where(point > np.array(view.area.shape[1::-1]) / 2, -1, 1)
            canvas.line(view.area, [point + 9 * away, point + 26 * away], style.REGION, 2)
            badge(view.area, lesion_number, *(point + 30 * away))


def mark_lumen(view: View, lesion: Lesion, arrow_px: int) -> None:
    if lesion.measurement is None:
        canvas.line(view.area, view.place(lesion.region), style.REGION, closed=True)
        return
    canvas.line(view.area, view.place(lesion.measurement.lumen), style.LUMEN, closed=True)
    _mld_arrows(view, lesion.measurement, arrow_px)


def _mld_arrows(view: View, measurement: Measurement, size_px: int) -> None:
    ends = view.place(measurement.mld_line)
    across = ends[1] - ends[0]
    across /= max(np.hypot(*across), 1e-6)
    along = across[::-1] * (1, -1) * 0.4 * size_px
    for end, outward in zip(ends, (-across, across), strict=True):
        tip = end + 3 * outward
        base = tip + size_px * outward
        canvas.polygon(view.area, [tip, base + along, base - along], style.MLD)
