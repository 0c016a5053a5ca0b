"""config/nginx.conf in a real nginx, with loopback and temporary paths put in."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from playwright.sync_api import expect

from dicom_node.results.xa import write_xa
from harness.console import chromium, running_site
from harness.pacs import HOST, wait_until
from harness.programs import free_port, program, run
from harness.scripted import ROOT

SNIPPET = (ROOT / "config" / "nginx.conf").read_text()
USUAL = SNIPPET.replace("$http_host", "$host").replace("client_max_body_size 0;", "")


@contextmanager
def nginx(folder, snippet, upstream):
    port, pem, key = free_port(), folder / "nginx.pem", folder / "nginx.key"
    kind = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
    run("openssl", "req", "-x509", *kind, "-subj", "/CN=localhost", "-keyout", key, "-out", pem)
    for theirs, ours in {
        "listen 443": f"listen {HOST}:{port}",
        "/etc/ssl/certs/angionode.pem": pem,
        "/etc/ssl/private/angionode.key": key,
        "http://127.0.0.1:11180": upstream,
    }.items():
        assert theirs in snippet
        snippet = snippet.replace(theirs, str(ours))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log nginx.log info; events {}"
        f"http {{ access_log nginx.log; {paths}\n{snippet} }}"
    )

    def is_listening():
        assert server.poll() is None
        with suppress(OSError), socket.create_connection((HOST, port)):
            return True

    command = [program("nginx"), "-p", folder, "-e", "nginx.log", "-c", "nginx.conf"]
    with subprocess.Popen(command) as server:
        try:
            wait_until(is_listening)
            yield f"https://{HOST}:{port}"
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("snippet", "outcome"),
    [(SNIPPET, "1 lesion"), (USUAL, "A proxy in front of the node refused the file as too large")],
    ids=["ours", "with $host and nginx's own size limit"],
)
def test_signing_in_and_a_large_upload_through_nginx(tmp_path, snippet, outcome):
    frames = np.random.default_rng(0).integers(0, 256, (5, 512, 512), np.uint8)
    write_xa(tmp_path / "run.dcm", frames, spacing_mm=(0.3, 0.3))
    with (
        running_site(tmp_path) as site,
        nginx(tmp_path, snippet, site.address) as address,
        chromium() as browser,
    ):
        page = browser.new_page(base_url=address, ignore_https_errors=True)
        page.goto(site.link.replace(site.address, address))
        page.wait_for_url("/")
        page.goto("/studies?q=Searched")
        page.goto("/upload")
        page.locator("#files").set_input_files(tmp_path / "run.dcm")
        expect(page.locator("main")).to_contain_text(outcome, timeout=60_000)
    assert "Searched" not in (tmp_path / "nginx.log").read_text()
