"""The OHIF viewer in headless Chromium, in front of an Orthanc."""

import io
import json
import os
import threading
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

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
            page.set_default_timeout(120_000)
            page.add_init_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
            page.goto(f"http://127.0.0.1:{server.server_port}/viewer?StudyInstanceUIDs={study_uid}")
            yield page
    finally:
        server.shutdown()
        server.server_close()


def screenshot(page, path):
    return np.asarray(Image.open(io.BytesIO(page.screenshot(path=path))).convert("RGB"), int)
