import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from dicom_node.config import Config, Peer
from dicom_node.network.destinations import destination
from dicom_node.network.outgoing import BrokenOffError, Parcel, PeerError
from harness.orthanc import running_orthanc
from harness.programs import run


def failure(reason):
    return json.dumps({"00081198": {"Value": [{"00081197": {"Value": [reason]}}]}})


@contextmanager
def serving(replies, tls=None):
    """`replies` has a status, a body and headers for each method. Yields address and requests."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self, code, body="", headers=()):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            received.append(self)
            if code is None:
                return
            self.send_response(code)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self):
            self.answer(*replies[self.command])

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def echo(url, config=None, **settings):
    """The problem, or None."""
    try:
        return destination(config or Config(), Peer(url=url, **settings)).echo()
    except PeerError as error:
        return str(error)


def test_a_server_that_hangs_up_on_an_object_is_told_from_one_that_is_away(tmp_path):
    """Only the first lets the peer's other objects go ahead."""
    (tmp_path / "seg.dcm").write_text("object")
    parcels = [Parcel(tmp_path / "seg.dcm", "1", "2")]
    with serving({"POST": (None,)}) as (address, _), pytest.raises(BrokenOffError):
        next(destination(Config(), Peer(url=address)).send(parcels))
    with pytest.raises(PeerError, match="cannot reach"):
        next(destination(Config(), Peer(url=address)).send(parcels))


@pytest.fixture
def post(tmp_path, monkeypatch):
    """Sends one object to a server that gives this reply; returns the verdict and the requests."""

    def exchange(*reply, **settings):
        (tmp_path / "sr.dcm").write_text("object")
        with serving({"POST": reply}) as (address, received):
            # A request that went through this proxy would name the whole URL as its path.
            monkeypatch.setenv("http_proxy", address)
            monkeypatch.setenv("no_proxy", "")
            web = destination(Config(), Peer(url=f"{address}/root/", **settings))
            try:
                return next(web.send([Parcel(tmp_path / "sr.dcm", "1", "2")])).verdict, received
            except BrokenOffError:
                return "broken off", received
            except PeerError:
                return "unavailable", received

    return exchange


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ((200,), "stored"),
        ((202, failure(0xC000)), "refused"),
        ((200, '{"00081198": {"Value": [{}]}}'), "refused"),
        ((409, failure(0x0111)), "stored"),
        ((409, failure(0xB00E)), "stored"),
        ((409, failure(0xA700)), "later"),
        ((409, failure(0xB00F)), "later"),
        *(((202, failure(reason)), "refused") for reason in (0, 0x0001, 0x0107, 0xB000, 0xB007)),
        ((202, failure(0xC000).replace("00081198", "0008119A")), "refused"),
        ((415,), "refused"),
        ((422,), "refused"),
        *(((code,), "broken off") for code in (408, 500, 502, 504, 507)),
        ((401,), "unavailable"),
        ((429,), "unavailable"),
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


@pytest.mark.parametrize(
    ("search", "store", "passes"),
    [
        ((204,), (500,), True),
        ((405,), (400,), True),
        ((404,), (409, "{}", [("Content-Type", "application/dicom+json")]), True),
        ((405,), (405,), False),
        ((501,), (501,), False),
        ((404,), (404,), False),
        ((200, "Sign in", [("Content-Type", "text/html")]), (200,), False),
        ((401,), (400,), False),
    ],
)
def test_an_echo_passes_only_where_something_searches_or_stores(search, store, passes):
    with serving({"GET": search, "POST": store}) as (address, _):
        assert (echo(address) is None) == passes


def test_orthanc_takes_a_password_beyond_ascii_and_only_its_dicomweb_root(tmp_path):
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"jürgen": "pä€s"}}
    with running_orthanc(tmp_path, **users) as orthanc:
        known = {"username": "jürgen", "password": "pä€s"}
        assert echo(f"{orthanc.url}/dicom-web", **known) is None
        assert "401" in echo(f"{orthanc.url}/dicom-web", username="jürgen", password="pass")
        for wrong in ("", "/dicomweb", "/dicom-web/studies"):
            assert echo(orthanc.url + wrong, **known), wrong


def test_the_systems_authorities_count_unless_others_are_named(tmp_path, monkeypatch):
    for name in ("server", "other"):
        run(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"),
        )
    pem, context = tmp_path / "server.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, tmp_path / "server.key")
    monkeypatch.setattr(requests.adapters, "DEFAULT_CA_BUNDLE_PATH", str(pem))
    with serving({"GET": (204,)}, context) as (address, _):
        assert "certificate verify failed" in echo(address)
        assert echo(address, Config(tls={"trusted": pem})) is None
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert echo(address) is None
        assert "mismatch" in echo(address.replace("127.0.0.1", "localhost"))
        assert echo(address, Config(tls={"trusted": tmp_path / "other.pem"}))
