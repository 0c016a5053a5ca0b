"""The OHIF viewer in headless Chromium, in front of an Orthanc."""

import io
import json
import os
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from harness.orthanc import DIRECT
from harness.programs import missing, program

FOLDER = Path(os.environ.get("ANGIONODE_TEST_OHIF", Path(__file__).parents[1] / "build" / "ohif"))
CONFIGURATION = {
    "routerBasename": None,
    "extensions": [],
    "modes": [],
    "investigationalUseDialog": {"option": "never"},
    "showCPUFallbackMessage": False,
    "maxNumberOfWebWorkers": 1,
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                **dict.fromkeys(("qidoRoot", "wadoRoot"), "/dicom-web"),
                **dict.fromkeys(("imageRendering", "thumbnailRendering"), "wadors"),
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
            },
        }
    ],
}
CHROMIUM_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_S = 120
SHOWN = "window.cornerstone?.getEnabledElements()[0]?.viewport"
CORNERS = f"""(side) => {{
    const viewport = {SHOWN}, {{x, y}} = viewport.element.getBoundingClientRect();
    return [[0, 0], [side, side]].map(corner => {{
        const image = viewport.getCurrentImageId();
        const world = cornerstone.utilities.imageToWorldCoords(image, corner);
        const [dx, dy] = viewport.worldToCanvas(world);
        return [x + dx, y + dy];
    }});
}}"""
SHOW_IMAGE = f"""(part) => {{
    const viewport = {SHOWN};
    const index = viewport?.getImageIds().findIndex(id => id.includes(part));
    return index >= 0 && viewport.setImageIdIndex(index);
}}"""
ALL_SERIES_HAVE_COME = """() => {
    const sets = services.displaySetService.getActiveDisplaySets();
    return window.expectedSeries.every(uid => sets.some(x => x.SeriesInstanceUID == uid));
}"""
IS_LOADED = """() => {
    const [shown] = services.viewportGridService.getState().viewports.values();
    const set = services.displaySetService.getDisplaySetByUID(shown.displaySetInstanceUIDs[0]);
    return set.Modality != "SEG" && shown.isReady;
}"""


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        with suppress(ConnectionError):
            if self.path.startswith("/dicom-web"):
                self.server.before_request(self.path)
                accept = {"Accept": self.headers.get("Accept", "*/*")}
                request = urllib.request.Request(self.server.pacs_url + self.path, headers=accept)
                with DIRECT.open(request) as response:
                    self.reply(response.headers["Content-Type"], response.read())
            elif self.path == "/app-config.js":
                self.reply(
                    "text/javascript", f"window.config = {json.dumps(CONFIGURATION)}".encode()
                )
            else:
                self.path = "/index.html" if self.path.startswith("/viewer") else self.path
                super().do_GET()

    def reply(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def ohif(orthanc, study_uid, before_request=lambda path: None):
    """Gives a page that shows the study. `before_request` may hold back the PACS's answers."""
    if not (FOLDER / "index.html").exists():
        missing(f"OHIF is not in {FOLDER}; run .ci/fetch-ohif")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=FOLDER))
    server.pacs_url, server.before_request = orthanc.url, before_request
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        with sync_playwright() as driver:
            browser = driver.chromium.launch(
                executable_path=program("chromium"), args=CHROMIUM_FLAGS
            )
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.set_default_timeout(1000 * PATIENCE_S)
            page.add_init_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
            listed = orthanc.get(f"/dicom-web/studies/{study_uid}/series")
            series = [entry["0020000E"]["Value"][0] for entry in listed]
            page.add_init_script(f"window.expectedSeries = {json.dumps(series)}")
            page.goto(f"http://127.0.0.1:{server.server_port}/viewer?StudyInstanceUIDs={study_uid}")
            yield page
    finally:
        server.shutdown()
        server.server_close()


def eventually(page, check):
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            page.wait_for_timeout(300)


def shown_image(page):
    return page.wait_for_function(f"() => {SHOWN}?.getCurrentImageId()").json_value()


def open_series(page, description, answer):
    """Answers OHIF's question whether to load a SEG or an SR for editing."""
    shown_image(page)
    # OHIF lists each series as it comes. Opened before its images, a SEG or SR stays blank.
    page.wait_for_function(ALL_SERIES_HAVE_COME)
    page.get_by_text(description).first.dblclick()
    question = page.get_by_role("button", name=answer, exact=True)
    question.click()
    question.wait_for(state="hidden")
    if answer == "Yes":
        page.wait_for_function(IS_LOADED)


def show_image(page, part_of_id):
    page.wait_for_function(SHOW_IMAGE, arg=part_of_id)


def on_screen(page, side, size, path):
    """The screen's pixels over the image's top left square of `side`, as `size` by `size`."""
    shown_image(page)
    (x0, y0), (x1, y1) = np.rint(page.evaluate(CORNERS, side)).astype(int)
    screen = np.asarray(Image.open(io.BytesIO(page.screenshot(path=path))).convert("RGB"))
    part = screen[max(y0, 0) : y1, max(x0, 0) : x1]
    assert part.size
    return cv2.resize(part, (size, size), interpolation=cv2.INTER_AREA).astype(int)
