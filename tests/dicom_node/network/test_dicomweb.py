import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dicom_node.config import Config, Peer
from dicom_node.network.destinations import destination
from dicom_node.network.outgoing import Parcel, PeerError


def failure(reason):
    return json.dumps({"00081198": {"Value": [{"00081197": {"Value": [reason]}}]}})


@pytest.fixture
def post(tmp_path, monkeypatch):
    """Sends one object to a server that gives this reply; returns the verdict and the requests."""

    def exchange(code, body="", headers=(), **settings):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                requests.append(self)
                self.send_response(code)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body.encode())

        (tmp_path / "sr.dcm").write_text("object")
        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            address = f"http://127.0.0.1:{server.server_port}"
            # A request that went through this proxy would name the whole URL as its path.
            monkeypatch.setenv("http_proxy", address)
            monkeypatch.setenv("no_proxy", "")
            web = destination(Config(), Peer(url=f"{address}/root/", **settings))
            try:
                return next(web.send([Parcel(tmp_path / "sr.dcm", "1", "2")])).verdict, requests
            except PeerError:
                return "unavailable", requests
            finally:
                server.shutdown()

    return exchange


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ((200,), "stored"),
        ((202, failure(0xC000)), "refused"),
        ((200, '{"00081198": {"Value": [{}]}}'), "refused"),
        ((409, failure(0x0111)), "stored"),
        ((409, failure(0xA700)), "later"),
        ((415,), "refused"),
        ((401,), "unavailable"),
        ((503,), "unavailable"),
        ((200, "Sign in", [("Content-Type", "text/html")]), "unavailable"),
        ((307, "", [("Location", "/elsewhere")]), "unavailable"),
    ],
)
def test_replies_are_read_as_the_standard_means_them(post, reply, verdict):
    found, (request,) = post(*reply)
    assert (found, request.path) == (verdict, "/root/studies")


def test_credentials_are_sent(post):
    assert post(200, token="abc")[1][0].headers["Authorization"] == "Bearer abc"
    assert post(200, username="a", password="b")[1][0].headers["Authorization"] == "Basic YTpi"
