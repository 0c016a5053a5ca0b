import os
import time

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from dicom_node.cli import app
from dicom_node.console import guard, links
from dicom_node.console.secret import SECRET_FILE, read_secret
from harness.console import ANY_PORT, Client, chromium, running_site, sign_in_as
from harness.disks import fill, small_disk
from harness.node import NodeProcess, all_jobs
from harness.pacs import send, tiny_run, wait_until
from harness.programs import missing

IDLE = {"workers": {"count": 0}}
NAME = "Seen, Sally"


def command(folder, *options):
    arguments = ["console", "--config", str(folder / "angionode.toml"), *options]
    return CliRunner().invoke(app, arguments)


def follow(link, address=None):
    """The status of a sign-in with the link's ticket."""
    own, ticket = link.strip().split("/sign-in#")
    with Client(address or own) as client:
        return client.post("/api/session", json={"ticket": ticket}).status_code


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signing-in")
    with running_site(folder, **IDLE) as site:
        send(site.node.receiver.port, tiny_run(folder / "run.dcm", PatientName="Seen^Sally"))
        yield site


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium(without=["--disable-back-forward-cache"]) as browser:
        yield browser


@pytest.fixture
def page(site, browser):
    with browser.new_context(base_url=site.address) as context:
        page = context.new_page()
        page.goto(site.link)
        page.wait_for_url("/")
        yield page


def test_a_link_works_once_and_is_no_secret(site):
    link = command(site.node.config_path.parent).stdout.strip()
    ticket = link.partition("#")[2]
    assert site.secret not in link
    with Client(site.address, ticket) as client:
        assert client.get("/api/status").status_code == 401
        assert client.post("/api/session", json={"secret": ticket}).status_code == 403
    assert follow(link.replace("#", "#1")) == follow(link + "ä") == 403
    assert [follow(link), follow(link)] == [200, 403]
    assert follow(f"{site.address}/sign-in#{site.secret}") == 403


def test_a_link_runs_out(site, monkeypatch):
    link, later = site.link, time.time() + links.LINK_S
    monkeypatch.setattr(links, "time", type("Clock", (), {"time": lambda: later}))
    assert follow(link) == 403


def test_a_restart_or_a_new_secret_ends_every_link(tmp_path):
    with running_site(tmp_path, **IDLE) as first:
        assert follow(spent := first.link) == 200
    with running_site(tmp_path, **IDLE) as second:
        assert follow(spent, second.address) == 403
        earlier = second.link
        assert follow(command(tmp_path, "--renew").stdout) == 200
        assert follow(earlier) == 403


def test_after_a_crash_there_is_no_link_and_the_secret_can_be_renewed(tmp_path):
    with NodeProcess.configured(tmp_path, console=ANY_PORT, **IDLE) as node:
        wait_until(lambda: command(tmp_path).exit_code == 0)
    result = command(tmp_path)
    assert result.exit_code == 1 and "No console is running" in result.output
    old = read_secret(node.config.data_dir)
    assert command(tmp_path, "--renew").exit_code == 0
    assert read_secret(node.config.data_dir) != old


@pytest.mark.parametrize("exists", [True, False])
def test_root_leaves_the_secret_to_the_nodes_user(tmp_path, exists):
    if os.geteuid():
        missing("this needs root")
    with running_site(tmp_path, **IDLE) as site:
        file = site.node.config.data_dir / SECRET_FILE
    for path in (file, file.parent):
        os.chown(path, 10001, 10001)
    if not exists:
        file.unlink()
    assert command(tmp_path, "--renew").exit_code == 0
    assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (10001, 0o600)


def test_signing_in_and_looking_work_on_a_full_disk(tmp_path):
    with (
        small_disk(tmp_path / "disk") as disk,
        running_site(tmp_path, data_dir=disk / "data", **IDLE) as site,
        Client(site.address) as visitor,
    ):
        assert send(site.node.receiver.port, tiny_run(tmp_path / "run.dcm")) == 0
        sign_in_as(site, "early", role="administrator")
        fill(disk)
        person = sign_in_as(site, "early")
        assert follow(command(tmp_path).stdout) == 200
        assert visitor.post("/api/session", json={"secret": site.secret}).ok
        for path in ("/", "/jobs", f"/jobs/{all_jobs(site.node.store)[0].id}"):
            assert visitor.get(path).status_code == person.get(path).status_code == 200
        assert len(site.api.get("/api/audit?q=sign-in").json()["rows"]) == 1
        assert "disk is full" in person.delete("/api/people/early").json()["detail"]


def test_a_link_in_the_history_does_not_undo_a_sign_out(site, browser):
    with browser.new_context() as context:
        page, link = context.new_page(), site.link
        page.goto(link)
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in")
        page.goto(link)
        expect(page.get_by_role("alert").last).to_contain_text("has been used")


@pytest.mark.parametrize("ending", ["sign-out", "lost cookie"])
def test_search_pages_in_other_tabs_end_with_the_session(page, ending):
    tabs = [page.context.new_page(), page.context.new_page()]
    for tab, path in zip(tabs, ("/studies", "/jobs"), strict=True):
        tab.goto(f"{path}?q=sally")
        expect(tab.get_by_text(NAME)).to_be_visible()
    if ending == "sign-out":
        page.get_by_role("button", name="Sign out").click()
    else:
        page.context.clear_cookies()
    for tab in tabs:
        expect(tab.get_by_label("Secret")).to_be_visible()
        assert "sally" not in (tab.url + tab.content()).lower()


def test_back_shows_patients_only_while_signed_in(page, monkeypatch):
    def back():
        """What the back-forward cache showed, before the node was asked."""
        page.evaluate("localStorage.clear(), history.back()")
        wait_until(lambda: page.wait_for_timeout(10) or witness.evaluate("localStorage.length"))
        return witness.evaluate("localStorage.shown")

    # Browsers differ in when they cache a page in spite of no-store. This one does without it.
    monkeypatch.setitem(guard.HEADERS, "Cache-Control", "no-cache")
    witness = page.context.new_page()
    witness.goto("/healthz")
    page.add_init_script(
        "onpageshow = (event) => event.persisted && (localStorage.shown = document.body.innerText)"
    )
    page.goto("/studies?q=sally")
    page.goto("/upload")
    assert back() == ""
    expect(page.get_by_text(NAME)).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/sign-in")
    assert back() == ""
    wait_until(lambda: page.wait_for_timeout(10) or "sign-in?then=" in page.url)
