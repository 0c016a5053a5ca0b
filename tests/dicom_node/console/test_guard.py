import re
import stat
import time

import pytest

from dicom_node.console import guard, pages, sessions
from dicom_node.console.secret import SECRET_FILE, renew_secret
from harness.console import Client, running_site
from harness.node import all_jobs, files_in


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    console = {"max_upload_mb": 0.1, "allowed_hosts": ["Console.example"]}
    with running_site(tmp_path_factory.mktemp("guard"), console, workers={"count": 0}) as site:
        yield site


@pytest.fixture
def stranger(site):
    with Client(site.address) as client:
        yield client


@pytest.fixture
def visitor(site, stranger):
    reply = stranger.post("/api/session", json={"secret": site.secret})
    assert re.search("HttpOnly.*SameSite=strict", reply.headers["Set-Cookie"])
    assert stranger.get("/api/status").ok
    return stranger


def test_only_the_open_paths_need_no_sign_in(stranger):
    assert set(guard.OPEN) == {"/healthz", "/readyz", "/metrics", "/sign-in", "/api/session"}
    assert stranger.get("/api/session").status_code == 401
    assert stranger.get("/static/%2e%2e/app.py").status_code == 404


@pytest.mark.parametrize("header", ["Bearer", "Bearer wrong", "Bearer \xe9", "Basic Og=="])
def test_a_wrong_token_is_refused(stranger, header):
    assert stranger.get("/api/jobs", headers={"Authorization": header}).status_code == 401


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *(("localhost:8000", 200), ("[::1]:8000", 200), ("console.EXAMPLE", 200)),
        *(("other.example", 400), ("localhost.example", 400), ("localhost:1@a.example", 400)),
    ],
)
def test_only_listed_host_headers_are_answered(site, host, status):
    for path in ("/api/status", "/sign-in", "/metrics"):
        assert site.api.get(path, headers={"Host": host}).status_code == status
    assert site.api.get("/healthz", headers={"Host": host}).ok


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
def test_a_cookie_changes_nothing_from_another_origin(site, visitor, origin):
    assert visitor.post("/api/deliveries/retry", headers={"Origin": origin}).status_code == 403
    assert visitor.post("/api/deliveries/retry", headers={"Origin": site.address}).ok


def test_signing_out_ends_the_session_at_the_node(site, visitor):
    kept = visitor.cookies.get_dict()
    visitor.delete("/api/session", headers={"Origin": site.address})
    assert visitor.get("/api/status", cookies=kept).status_code == 401


def test_a_session_runs_out(visitor, monkeypatch):
    later = time.time() + sessions.SESSION_S
    monkeypatch.setattr(sessions, "time", type("Clock", (), {"time": lambda: later}))
    assert visitor.get("/api/status").status_code == 401


def test_a_new_or_emptied_secret_shuts_out_the_old(site, visitor):
    file = site.node.config.data_dir / SECRET_FILE
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    try:
        renew_secret(file.parent)
        assert visitor.get("/api/status").status_code == 401
        assert site.api.get("/api/status").status_code == 401
        file.write_text("\n")
        assert visitor.get("/api/status", headers={"Authorization": "Bearer"}).status_code == 401
    finally:
        file.write_text(site.secret)


@pytest.mark.parametrize("then", ["//other.example", "/\\other.example", "javascript:f()"])
def test_signing_in_leads_only_to_the_consoles_own_pages(stranger, then):
    assert 'data-then="/"' in stranger.get("/sign-in", params={"then": then}).text


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_over_the_limit_is_refused_and_leaves_nothing(site, stranger, is_chunked):
    def body(size):
        return iter([b" " * size]) if is_chunked else b" " * size

    reply = site.api.post("/api/uploads", data=body(100_001))
    assert reply.status_code == 413 and "0.1 MB" in reply.json()["detail"]
    assert stranger.post("/api/session", data=body(20_000)).status_code == 413
    assert not all_jobs(site.node.store) and not files_in(site.node.store)


def test_no_reply_may_be_cached_framed_or_sniffed(site, stranger):
    for reply in (site.api.get("/"), site.api.get("/api/jobs"), stranger.get("/api/jobs")):
        assert reply.headers["Cache-Control"] == "no-store"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]


def test_a_fault_is_logged_without_its_text(site, monkeypatch):
    from structlog.testing import capture_logs

    def fail(*_):
        raise KeyError("Secret^Name")

    monkeypatch.setattr(pages, "throughput", fail)
    with capture_logs() as logs:
        reply = site.api.get("/")
    assert reply.status_code == 500 and "KeyError" in str(logs)
    assert "Secret" not in reply.text + str(logs)
