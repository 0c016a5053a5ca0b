"""Puts text and drawings on A4 pages. MuPDF brings its own fonts, for every script."""

import io
import re
from collections.abc import Callable

import pymupdf
from pymupdf import Rect

from dicom_node.results.report.markup import JOINERS, render

PAPER = pymupdf.paper_rect("a4")
BODY = PAPER + (36, 34, -36, -58)  # noqa: RUF005
FOOT = Rect(BODY.x0, BODY.y1 + 10, BODY.x1, PAPER.y1 - 8)
GAP = 12
_IDEOGRAPH = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_JOINER_FROM_THE_RIGHT = re.compile(f"(?<=[\u0590-\u08ff])[{JOINERS}]+")


def _printable(html: str) -> str:
    """MuPDF would spell another name: it leaves a blank for a letter that no font has, and swaps
    the words around a joiner in text that runs from right to left."""
    has_glyph = pymupdf.Font().has_glyph
    html = _IDEOGRAPH.sub(lambda x: x[0] if has_glyph(ord(x[0]), fallback=True) else "□", html)
    return _JOINER_FROM_THE_RIGHT.sub("\u2009", html).replace("\ufffd", "□")


class Pages:
    def __init__(self, footer: str) -> None:
        self._buffer = io.BytesIO()
        self._writer = pymupdf.DocumentWriter(self._buffer)
        self._footer, self._css = footer, render("report.css")
        self._drawings: list[tuple[int, Rect, str | bytes]] = []
        self._index = 0
        self._device = self._writer.begin_page(PAPER)
        self._top = BODY.y0

    def turn(self) -> None:
        self._end_page()
        self._index += 1
        self._device, self._top = self._writer.begin_page(PAPER), BODY.y0

    def fits(self, height: float) -> bool:
        return self._top + height <= BODY.y1

    def keep(self, height: float) -> None:
        """Turns the page unless so much fits on this one."""
        if not self.fits(height) and self._top > BODY.y0:
            self.turn()

    def take(self, height: float, gap: float = GAP) -> Rect:
        self.keep(height)
        area = Rect(BODY.x0, self._top, BODY.x1, self._top + height)
        self._top += height + gap
        return area

    def height(self, html: str) -> float:
        return self._story(html).place(Rect(BODY.x0, 0, BODY.x1, 1e5))[1][3]

    def flow(self, html: str, gap: float = GAP) -> None:
        """On one page if it fits one, and otherwise over several."""
        height = self.height(html)
        self.keep(height + 2 if height < BODY.height / 2 else 60)
        story = self._story(html)
        while True:
            more, filled = story.place(Rect(BODY.x0, self._top, BODY.x1, BODY.y1))
            story.draw(self._device)
            if not more:
                break
            self.turn()
        self._top = filled[3] + gap

    def write(self, area: Rect, html: str) -> None:
        story = self._story(html)
        story.place(area)
        story.draw(self._device)

    def draw(self, area: Rect, drawing: str | bytes) -> None:
        """SVG as text, or a picture file's bytes."""
        self._drawings.append((self._index, area, drawing))

    def finish(self, title: str, page_number: Callable[[int, int], str]) -> bytes:
        self._end_page()
        self._writer.close()
        with pymupdf.open("pdf", self._buffer.getvalue()) as document:
            for index, area, drawing in self._drawings:
                if isinstance(drawing, bytes):
                    document[index].insert_image(area, stream=drawing)
                    continue
                with (
                    pymupdf.open("svg", drawing.encode()) as svg,
                    pymupdf.open("pdf", svg.convert_to_pdf()) as vectors,
                ):
                    document[index].show_pdf_page(area, vectors)
            for index in range(len(document)):
                number = page_number(index + 1, len(document))
                document[index].insert_htmlbox(FOOT, number, css=self._css)
            document.set_metadata({"title": title})
            document.subset_fonts()
            pdf = document.tobytes(garbage=4, deflate=True)
        # MuPDF would keep up to 256 MB of this patient's pictures.
        pymupdf.TOOLS.store_shrink(100)
        return pdf

    def _story(self, html: str) -> pymupdf.Story:
        # Set apart, "f" forms no ligature that a search would miss, and "&" is not decoded twice.
        html = re.sub(r"(f(?=[fil])|&amp;)(?![^<>]*>)", r"<span>\1</span>", str(html))
        return pymupdf.Story(_printable(html), user_css=self._css)

    def _end_page(self) -> None:
        self.write(FOOT, self._footer)
        self._writer.end_page()
