import pytest
from playwright.sync_api import expect

from harness.console import PASSWORD, Client, chromium, running_site, sign_in_as
from harness.node import settled
from harness.pacs import Pacs, send, tiny_run

CALL = """async ([method, path]) => (await fetch(path, {method})).status"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    with Pacs() as pacs, running_site(folder, peers=[pacs.peer()]) as site:
        send(site.node.receiver.port, tiny_run(folder / "run.dcm", PatientName="Seen^Sally"))
        settled(site.node.store)
        yield site


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(site, browser):
    with browser.new_context(base_url=site.address) as context:
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def type_in(page, values):
    for label, value in values.items():
        page.get_by_label(label, exact=True).fill(value)
    page.keyboard.press("Enter")


def test_each_role_is_refused_what_it_may_not_do(site, page):
    page.goto(site.link)
    page.get_by_role("link", name="People").click()
    person = {"Full name": "Rita Reader", "Login": "rita", "First password": PASSWORD}
    type_in(page, person | {"The same again": "another"})
    expect(page.locator("input:invalid")).to_have_count(1)
    type_in(page, {"The same again": PASSWORD})
    expect(page.locator("#list tr", has_text="Rita Reader")).to_contain_text("reader")
    # The secret is no person, and has no account of its own.
    assert page.goto("/account").status == 403
    button(page, "Sign out").click()
    page.wait_for_url("/sign-in")

    page.goto("/jobs/1")
    assert "Sally" not in page.content()
    type_in(page, {"Login": "rita", "Password": "a guess"})
    expect(page.get_by_text("The login or the password is wrong.")).to_be_visible()
    type_in(page, {"Password": PASSWORD})
    expect(page.get_by_text("Seen, Sally")).to_be_visible()
    offers = [page.get_by_role("link", name=x, exact=True) for x in ("Peers", "People", "Audit")]
    offers += [button(page, "Resend"), button(page, "Re-analyse")]
    assert not any(offer.count() for offer in offers)
    for call in ("POST /api/jobs/1/resend", "DELETE /api/peers?name=PACS", "POST /api/people"):
        assert page.evaluate(CALL, call.split()) == 403
    for path in ("/peers", "/people", "/audit"):
        assert page.goto(path).status == 403
        expect(page.get_by_text("This is for administrators.")).to_be_visible()

    assert site.api.patch("/api/people/rita", json={"role": "administrator"}).ok
    page.goto("/jobs/1")
    assert all(offer.count() for offer in offers)
    page.goto("/people")
    # Nor may an administrator, at a screen left open, replace their own password unasked.
    page.locator("#list tr", has_text="Rita Reader").get_by_text("Edit").click()
    type_in(page, {"New password": "x" * 12, "The same again": "x" * 12})
    expect(page.get_by_text("on your account's page")).to_be_visible()
    button(page.locator("#list tr", has_text="Rita Reader"), "Close").click()
    page.wait_for_url("/sign-in?then=*")


def test_a_token_is_shown_once_and_revoked(site, page):
    sign_in_as(site, page=page)
    page.goto("/")
    page.get_by_role("link", name="Jane Doe").click()
    type_in(page, {"What it is for": "my script"})
    expect(page.locator("#tokens")).to_contain_text("my script")
    token = page.locator("#token").input_value()
    assert Client(site.address, token).get("/api/jobs").ok
    page.reload()
    assert token not in page.content() + page.locator("#token").input_value()
    button(page, "Revoke").click()
    expect(page.locator("#tokens")).to_contain_text("no tokens")
    assert Client(site.address, token).get("/api/jobs").status_code == 401


def test_a_form_cannot_be_sent_before_its_script_has_run(site, page):
    sign_in_as(site, page=page)
    page.route("**/console.js", lambda route: route.abort())
    page.goto("/account")
    expect(page.locator("#new-token")).to_be_attached()
    expect(page.locator("#new-token")).to_be_hidden()
