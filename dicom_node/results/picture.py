"""The report picture: the key frame with its marks, and a card for each lesion."""

import math
from collections.abc import Mapping

import numpy as np

from dicom_node.results import canvas, marks, style
from dicom_node.results.canvas import Pixels
from dicom_node.results.card import draw_card
from engine.findings import Analysis, wording
from engine.images import fitted_size

MARGIN = 16
GAP = 12
PANEL = 672
TOP = 60
FOOT = 60
WIDTH = 2 * PANEL + 2 * MARGIN + GAP
CARDS_BESIDE_FRAME = 3
SMALL_CARD = (PANEL - 2 * GAP) // 3


def draw_picture(greys: Mapping[int, Pixels], analysis: Analysis, caption: str) -> Pixels:
    """`greys` are frames by their index: the one to show whole, and then every lesion's."""
    pixel_aspect = analysis.extent.pixel_aspect if analysis.extent else 1.0
    shown, grey = next(iter(greys.items()))
    rows_below = math.ceil(max(len(analysis.lesions) - CARDS_BESIDE_FRAME, 0) / 2)
    page = np.empty((TOP + PANEL + rows_below * (SMALL_CARD + GAP) + FOOT, WIDTH, 3), np.uint8)
    canvas.paint(page, style.PAGE)
    end = canvas.text(page, "Quantitative coronary analysis", MARGIN, 39, 24)
    end = canvas.text(page, caption, end + 22, 39, 16, style.MUTED)
    verdict = wording.headline(analysis) if analysis.status == "analysed" else "Not analysed"
    size = min(20, int((WIDTH - MARGIN - end - 22) / (0.55 * len(verdict))))
    canvas.text(page, verdict, WIDTH - MARGIN, 39, size, style.REGION, align=1)
    _overview(_slot(page, 0, TOP, PANEL), grey, pixel_aspect, analysis, shown)
    for index, lesion in enumerate(analysis.lesions):
        card = _card_slot(page, index, len(analysis.lesions))
        draw_card(card, greys[lesion.frame_index], pixel_aspect, analysis, index + 1)
    if not analysis.lesions:
        _notice(_slot(page, 1, TOP, PANEL), analysis, verdict)
    _footer(page[-FOOT:], analysis)
    return page


def _slot(page: Pixels, column: int, top: int, height: int) -> Pixels:
    left = MARGIN + column * (PANEL + GAP)
    return page[top : top + height, left : left + PANEL]


def _card_slot(page: Pixels, index: int, count: int) -> Pixels:
    if index < CARDS_BESIDE_FRAME:
        pitch = (PANEL + GAP) // min(count, CARDS_BESIDE_FRAME)
        return _slot(page, 1, TOP + index * pitch, pitch - GAP)
    row, column = divmod(index - CARDS_BESIDE_FRAME, 2)
    return _slot(page, column, TOP + PANEL + GAP + row * (SMALL_CARD + GAP), SMALL_CARD)


def _overview(
    panel: Pixels, grey: Pixels, pixel_aspect: float, analysis: Analysis, frame_index: int
) -> None:
    rows, columns = grey.shape
    width, height = fitted_size(grey.shape, PANEL, pixel_aspect)
    left, top = (PANEL - width) // 2, (PANEL - height) // 2
    view = canvas.show(panel[top : top + height, left : left + width], grey, (0, 0, columns, rows))
    for lesion_number, lesion in enumerate(analysis.lesions, 1):
        if lesion.frame_index == frame_index:
            marks.mark_overview(view, lesion, lesion_number)
        else:
            marks.mark_elsewhere(view, lesion, lesion_number, frame_index)
    if (mm := analysis.to_mm(1)) and (bar := 10 / mm * width / columns) < PANEL / 2:
        canvas.paint(panel[-40:, : max(round(bar), 44) + 24], style.PAGE)
        canvas.paint(panel[-12:-10, 12 : 12 + round(bar)], style.TEXT)
        canvas.text(panel, "10 mm", 12, PANEL - 18, 13)


def _notice(card: Pixels, analysis: Analysis, verdict: str) -> None:
    canvas.paint(card, style.CARD)
    canvas.text(card, verdict, 32, 64, 22 if analysis.hidden_stenoses else 30)
    if analysis.status == "analysed":
        canvas.paragraph(card, wording.caveat(analysis), 32, 108, 18, style.MUTED)
    else:
        below = canvas.paragraph(card, wording.headline(analysis), 32, 108, 18, style.REGION)
        canvas.paragraph(card, wording.NOT_ANALYSED, 32, below + 12, 18, style.MUTED)


def _footer(foot: Pixels, analysis: Analysis) -> None:
    canvas.text(foot, wording.calibration_text(analysis.calibration), MARGIN, 24, 14, style.MUTED)
    if threshold := wording.threshold_text(analysis):
        canvas.text(foot, threshold, MARGIN + PANEL + GAP, 47, 14, style.MUTED)
    canvas.text(foot, wording.RESEARCH_USE, MARGIN, 47, 14)
    maker = f"angionode, model {analysis.model}" if analysis.model else "angionode"
    canvas.text(foot, maker, WIDTH - MARGIN, 47, 14, style.MUTED, align=1)
    if not analysis.lesions:
        return
    x = MARGIN + PANEL + GAP
    for name, colour in (
        ("Lesion", style.REGION),
        ("Lumen", style.LUMEN),
        ("Reference diameter", style.TEXT),
        ("Minimum lumen diameter (MLD)", style.MLD),
    ):
        canvas.paint(foot[18:21, x : x + 18], colour)
        x = canvas.text(foot, name, x + 25, 24, 14, style.MUTED) + 24
