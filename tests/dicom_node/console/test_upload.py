import re

import pytest
from playwright.sync_api import expect

from harness.console import chromium, running_site, sign_in_as
from harness.node import all_jobs
from harness.pacs import tiny_run, wait_until


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    expect.set_options(timeout=60_000)
    with running_site(tmp_path_factory.mktemp("upload")) as site, chromium() as browser:
        yield site, browser


@pytest.fixture
def page(world):
    site, browser = world
    with browser.new_context(base_url=site.address) as context:
        page = context.new_page()
        sign_in_as(site, page=page)
        page.goto("/upload")
        yield page


def files(**contents):
    return [{"name": name, "mimeType": "", "buffer": body} for name, body in contents.items()]


def test_the_list_follows_each_file_until_it_is_erased_or_the_session_ends(world, page, tmp_path):
    tiny_run(tmp_path / "run.dcm")
    chosen = {"<b>Doe.dcm": (tmp_path / "run.dcm").read_bytes(), "notes": b"text", "empty": b""}
    page.locator("#files").set_input_files(files(**chosen))
    rows = page.locator("#uploads tbody tr")
    for _ in ("at first", "after Back"):
        expect(rows).to_contain_text(list(chosen))
        expect(rows).to_contain_text(["65%", "failed", "The file is empty."])
        rows.first.get_by_role("link").click()
        page.wait_for_url("/jobs/*")
        page.go_back()
    world[0].node.operations("test").erase_run(all_jobs(world[0].node.store)[-2].id)
    page.reload()
    expect(rows).to_have_count(2)
    assert "Doe.dcm" not in page.evaluate("sessionStorage.uploads")
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/sign-in")
    assert page.evaluate("sessionStorage.length") == 0


def test_leaving_asks_first_and_the_list_then_names_what_was_dropped(page):
    held, questions = [], []
    page.route("/api/uploads", lambda route: held.append(route))
    page.on("dialog", lambda dialog: (questions.append(dialog.type), dialog.accept()))
    page.locator("#files").set_input_files(files(first=b"1", second=b"2"))
    wait_until(lambda: page.wait_for_timeout(10) or held)
    page.get_by_role("link", name="Jobs").click()
    page.wait_for_url("/jobs")
    page.go_back()
    fates = [re.compile("first.*was cut off"), re.compile("second.*(Not uploaded|was cut off)")]
    expect(page.locator("#uploads tbody tr")).to_contain_text(fates)
    assert questions == ["beforeunload"]
