"""One lesion's card in the picture: a close-up, the figures and the diameter curve."""

import numpy as np

from dicom_node.results import canvas, marks, style
from dicom_node.results.canvas import Pixels
from dicom_node.results.curve import ticks
from engine.findings import Analysis, Lesion, Measurement, wording

PAD = 14
TITLE_HEIGHT = 44
LARGEST_CLOSE_UP = 330


def draw_card(
    card: Pixels, grey: Pixels, pixel_aspect: float, analysis: Analysis, lesion_number: int
) -> None:
    lesion = analysis.lesions[lesion_number - 1]
    height, width, _ = card.shape
    canvas.paint(card, style.CARD)
    marks.badge(card, lesion_number, PAD + 11, 22)
    notes = wording.provenance(analysis, lesion) or f"Certainty {lesion.score:.0%}"
    if lesion.ds_interval:
        notes = f"DS {wording.interval_text(lesion)}     {notes}"
    elif lesion.ds_spread is not None:
        notes = f"DS varies by {lesion.ds_spread:.0f} points     {notes}"
    if lesion.frame_index != analysis.key_index:
        notes = f"Frame {lesion.frame}     {notes}"
    canvas.text(card, notes, width - PAD, 28, 14, style.MUTED, align=1)
    site = wording.site(lesion)
    size = min(18, int((width - 2 * PAD - 40 - 8.2 * len(notes)) / (0.55 * len(site))))
    canvas.text(card, site, PAD + 32, 29, max(size, 11))

    body = card[TITLE_HEIGHT:-PAD, PAD:-PAD]
    side = min(body.shape[0], LARGEST_CLOSE_UP if height > width * 0.75 else 272)
    close_up(body[:side, :side], grey, pixel_aspect, lesion)
    beside = body[:, side + 18 :]
    if lesion.measurement is None:
        canvas.text(beside, wording.sentence(wording.no_number(lesion)), 0, 26, 24, style.REGION)
        canvas.paragraph(
            beside, wording.sentence(wording.why_not_measured(lesion) or ""), 0, 56, 16
        )
    elif side == LARGEST_CLOSE_UP:
        _figure_table(beside, analysis, lesion, lesion.measurement)
        _curve(body[side + 16 :], analysis, lesion.measurement)
    else:
        _figure_row(beside, analysis, lesion.measurement)
        _curve(beside[52:], analysis, lesion.measurement)


def close_up(area: Pixels, grey: Pixels, pixel_aspect: float, lesion: Lesion) -> None:
    frame_size, squareness = np.array(grey.shape[::-1]), np.array([1, pixel_aspect])
    if measurement := lesion.measurement:
        calibre = measurement.reference_px
        centre = np.array(measurement.mld_point)
        side = np.clip(1.5 * measurement.length_px, 7 * calibre, 11 * calibre)
    else:
        low, high = np.reshape(lesion.box, (2, 2))
        centre = (low + high) / 2
        side = max(1.4 * ((high - low) * squareness).max(), frame_size[0] / 8)
    size = np.maximum(np.rint(min(side, *(frame_size * squareness)) / squareness), 1)
    corner = np.clip(np.rint(centre - size / 2), 0, frame_size - size)
    view = canvas.show(area, grey, [*corner, *(corner + size)], stretch=True)
    marks.mark_lumen(view, lesion, arrow_px=max(area.shape[0] // 20, 10))


def _figure_table(
    area: Pixels, analysis: Analysis, lesion: Lesion, measurement: Measurement
) -> None:
    width = area.shape[1]
    canvas.text(area, "Diameter stenosis", 0, 18, 16, style.MUTED)
    canvas.text(area, f"{measurement.ds_percent:.0f}%", 0, 92, 72, style.REGION)
    names = ("Minimum diameter", "Reference diameter", "Lesion length")
    rows = list(zip(names, wording.lengths(analysis, measurement), strict=True))
    rows += [row for row in wording.further_figures(analysis, lesion) if row[0] != "DS interval"]
    pitch = 208 // len(rows)
    for row, (name, value) in enumerate(rows):
        top = 122 + pitch * row
        area[top] = style.RULE
        canvas.text(area, name, 0, top + pitch // 2 + 6, 15, style.MUTED)
        canvas.text(area, value, width, top + pitch // 2 + 7, min(22, pitch - 11), align=1)


def _figure_row(area: Pixels, analysis: Analysis, measurement: Measurement) -> None:
    canvas.text(area, "DS", 0, 13, 13, style.MUTED)
    canvas.text(area, f"{measurement.ds_percent:.0f}%", 0, 42, 28, style.REGION)
    step = (area.shape[1] - 84) / 3
    names = ("MLD", "Reference", "Length")
    for column, (name, value) in enumerate(
        zip(names, wording.lengths(analysis, measurement), strict=True)
    ):
        canvas.text(area, name, 90 + step * column, 13, 13, style.MUTED)
        canvas.text(area, value, 90 + step * column, 41, 19)


def _curve(area: Pixels, analysis: Analysis, measurement: Measurement) -> None:
    curve = measurement.curve
    scale, unit = analysis.to_mm(1) or 1, "mm" if analysis.calibration else "px"
    height, width, _ = area.shape
    roomy = height > 250
    left, top, bottom = 28, 26 if roomy else 4, height - 20
    start = curve.position_px[0]
    x_end = max(curve.position_px[-1] - start, 1)
    y_end = 1.15 * max(*curve.diameter_px, *curve.reference_px)

    def x_of(position_px: float | tuple[float, ...]) -> np.ndarray:
        return left + (np.asarray(position_px) - start) / x_end * (width - left)

    def y_of(diameter_px: float | tuple[float, ...]) -> np.ndarray:
        return bottom - np.asarray(diameter_px) / y_end * (bottom - top)

    span = x_of(curve.lesion_span_px)
    canvas.paint(
        area[top:bottom, int(max(span[0], left)) : int(max(span[1], left)) + 1], style.SPAN
    )
    for tick in ticks(y_end * scale, 6 if roomy else 4):
        level = int(y_of(tick / scale))
        area[level, left:] = style.RULE
        canvas.text(area, f"{tick:g}", left - 5, level + 4, 12, style.MUTED, align=1)
    for tick in ticks(x_end * scale, width // 60):
        if (x := float(x_of(start + tick / scale))) < width - 36:
            canvas.text(area, f"{tick:g}", x, height - 4, 12, style.MUTED, align=0.5)
    canvas.text(area, unit, width, height - 4, 12, style.MUTED, align=1)
    if roomy:
        canvas.text(area, f"Diameter along the vessel ({unit})", 0, 14, 14, style.MUTED)
    xs = x_of(curve.position_px)
    canvas.line(area, np.column_stack([xs, y_of(curve.reference_px)]), style.TEXT)
    canvas.line(area, np.column_stack([xs, y_of(curve.diameter_px)]), style.LUMEN, 2)
    x, y = float(x_of(curve.mld_position_px)), float(y_of(measurement.mld_px))
    canvas.line(area, [(x, y), (x, bottom)], style.MLD)
    canvas.disc(area, x - 0.5, y - 0.5, 4, style.MLD)
