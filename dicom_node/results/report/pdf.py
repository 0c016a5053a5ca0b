"""The study's report as a PDF, and its first page as a picture."""

import threading
from datetime import datetime
from typing import Any

import cv2
import numpy as np
import pymupdf
from pydicom import Dataset
from pymupdf import Rect

from dicom_node.reading.support import PRODUCT
from dicom_node.results import canvas, card, curve, marks
from dicom_node.results.canvas import Pixels
from dicom_node.results.instance import product_version
from dicom_node.results.outcome import StudyOutcome
from dicom_node.results.report import content, tree
from dicom_node.results.report.markup import environment, render
from dicom_node.results.report.pages import Pages
from engine.findings import study_wording, wording
from engine.findings.sighting import Sighting
from engine.findings.study import StudyLesion
from engine.images import fitted_size

TITLE = "Quantitative coronary analysis"
PICTURE_PT, PICTURE_PX = 144, 360
CURVE_PT = (193, 108)
PAGE_DPI = 130
MAX_FIELD = 96
"""Characters of one identifier: half as many again as DICOM allows."""

_one_at_a_time = threading.Lock()
"""MuPDF's context must not be used by two threads at once."""


def report_pdf(outcome: StudyOutcome, version: int | None = None) -> bytes:
    study, patient = outcome.study, _patient(outcome.identity)
    names = {"words": study_wording, "wording": wording, "content": content}
    blocks: Any = environment().get_template("report.html").make_module(names)
    made = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")
    # After a name that is written from right to left, "12-345" would print as "345-12".
    who = " · ".join(filter(None, (patient[k] for k in ("Patient ID", "Study date", "Patient"))))
    models = dict.fromkeys(run.analysis.model for run in study.runs if run.analysis.model)
    maker = ", model ".join([f"{PRODUCT} {product_version()}", *map(str, models)])
    with _one_at_a_time:
        pages = Pages(blocks.footer(study, who))
        pages.flow(blocks.title(patient.items(), version, made), gap=4)
        pages.flow(blocks.headline(study))
        area = pages.take(tree.HEIGHT)
        pages.draw(Rect(*area.tl, area.x0 + tree.WIDTH, area.y1), tree.tree_svg(study))
        pages.write(Rect(area.x0 + tree.WIDTH + 6, area.y0, *area.br), blocks.beside_tree(study))
        pages.flow(blocks.lesions(study))
        pages.flow(blocks.runs(study))
        # The first page also leaves alone, as a picture, so it says how it was measured if it can.
        method = blocks.method(study, maker)
        if is_early := pages.fits(pages.height(method) + 2):
            pages.flow(method)
        for lesion in study.lesions:
            _lesion_section(pages, blocks, outcome, lesion)
        if not is_early:
            pages.flow(method)
        return pages.finish(TITLE, blocks.page_number)


def first_page(pdf: bytes) -> Pixels:
    with _one_at_a_time, pymupdf.open("pdf", pdf) as document:
        image = document[0].get_pixmap(dpi=PAGE_DPI)
        return np.frombuffer(image.samples, np.uint8).reshape(image.height, image.width, 3)


def _patient(header: Dataset) -> dict[str, str]:
    def stated(keyword: str) -> str:
        return str(header.get(keyword) or "")[:MAX_FIELD]

    # A name may be written in up to three scripts.
    groups = str(header.get("PatientName") or "").split("=")[:3]
    spellings = filter(None, (content.person(group[:MAX_FIELD]) for group in groups))
    born = content.study_date(stated("PatientBirthDate")), stated("PatientSex")
    return {
        "Patient": " / ".join(spellings),
        "Patient ID": stated("PatientID"),
        "Born, sex": ", ".join(filter(None, born)),
        "Study": stated("StudyDescription"),
        "Study date": content.study_date(stated("StudyDate")),
        "Accession number": stated("AccessionNumber"),
    }


def _lesion_section(pages: Pages, blocks: Any, outcome: StudyOutcome, lesion: StudyLesion) -> None:
    study, lead = outcome.study, lesion.lead
    title, views = blocks.lesion_title(study, lesion), blocks.lesion_views(study, lesion)
    pages.keep(pages.height(title) + PICTURE_PT + pages.height(views) + 10)
    pages.flow(title, gap=1)
    area = pages.take(PICTURE_PT, gap=4)
    whole, close, rest = (area + (i * (PICTURE_PT + 5), 0, 0, 0) for i in range(3))  # noqa: RUF005
    whole.x1, close.x1, rest.x0 = whole.x0 + PICTURE_PT, close.x0 + PICTURE_PT, rest.x0 + 6
    if source := outcome.outcomes.get(lead.run.view.id):
        grey = source.greys[lead.lesion.frame_index]
        aspect = source.analysis.extent.pixel_aspect if source.analysis.extent else 1.0
        for place, pixels in zip((whole, close), _pictures(grey, aspect, lesion), strict=True):
            bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
            pages.draw(
                place, cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
            )
    else:
        pages.write(whole, blocks.instead_of_pictures())
    if lead.lesion.measurement:
        pages.draw(rest, _curve_svg(lead))
    else:
        pages.write(rest, blocks.instead_of_curve(lead.lesion))
    pages.flow(views, gap=14)


def _pictures(grey: Pixels, pixel_aspect: float, lesion: StudyLesion) -> tuple[Pixels, Pixels]:
    """The whole frame and a close-up, with the marks that the run's picture has."""
    width, height = fitted_size(grey.shape, PICTURE_PX, pixel_aspect)
    whole = np.empty((height, width, 3), np.uint8)
    close = np.empty((PICTURE_PX, PICTURE_PX, 3), np.uint8)
    view = canvas.show(whole, grey, (0, 0, *grey.shape[::-1]))
    marks.mark_overview(view, lesion.lead.lesion, lesion.number)
    card.close_up(close, grey, pixel_aspect, lesion.lead.lesion)
    return whole, close


def _curve_svg(sighting: Sighting) -> str:
    assert sighting.lesion.measurement
    calibration, (width, height) = sighting.run.analysis.calibration, CURVE_PT
    plot = curve.plot(sighting.lesion.measurement, calibration, CURVE_PT)
    unit = "mm" if calibration else "px"
    return render("curve.svg", plot=plot, width=width, height=height, unit=unit)
