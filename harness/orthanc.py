"""A real Orthanc, with DICOMweb, that answers only loopback and the modalities it is told of."""

import json
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.programs import free_port, missing, program

DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Orthanc:
    http_port: int
    dicom_port: int
    ae_title: str = "ORTHANC"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.http_port}"

    def fetch(self, path, body=None):
        with DIRECT.open(self.url + path, body, timeout=60) as response:
            return response.read()

    def get(self, path):
        return json.loads(self.fetch(path))

    def post(self, path, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return json.loads(self.fetch(path, data))

    def put(self, path, body):
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), method="PUT")
        DIRECT.open(request, timeout=60).close()

    def upload(self, file):
        return self.post("/instances", file.read_bytes())


@contextmanager
def running_orthanc(folder, modalities=None, **settings):
    """`modalities` maps AE titles to ports on loopback; each is known by its AE title."""
    if not DICOMWEB_PLUGIN.exists():
        missing("orthanc-dicomweb is not installed")
    orthanc = Orthanc(free_port(), free_port())
    folder.mkdir(parents=True, exist_ok=True)
    configuration = {
        "StorageDirectory": str(folder),
        "IndexDirectory": str(folder),
        "SyncStorageArea": False,
        "Plugins": [str(DICOMWEB_PLUGIN)],
        "HttpPort": orthanc.http_port,
        "RemoteAccessAllowed": False,
        "DicomAet": orthanc.ae_title,
        "DicomPort": orthanc.dicom_port,
        "DicomAlwaysAllowEcho": False,
        "DicomAlwaysAllowStore": False,
        "DicomCheckModalityHost": True,
        "DicomModalities": {ae: [ae, "127.0.0.1", port] for ae, port in (modalities or {}).items()},
        **settings,
    }
    (folder / "orthanc.json").write_text(json.dumps(configuration))
    log = folder / "orthanc.log"
    with subprocess.Popen(
        [program("Orthanc"), f"--logfile={log}", folder / "orthanc.json"]
    ) as server:
        try:
            deadline = time.monotonic() + 60
            while not _answers(orthanc):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield orthanc
        finally:
            server.kill()


def _answers(orthanc):
    try:
        return orthanc.get("/system")
    except OSError as error:
        return getattr(error, "code", None) == 401
