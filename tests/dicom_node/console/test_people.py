import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from argon2 import PasswordHasher, profiles
from fastapi.routing import iter_route_contexts
from structlog.testing import capture_logs
from typer.testing import CliRunner

from dicom_node.cli import app
from dicom_node.console import guard, guessing
from dicom_node.console.app import create_app
from harness.console import PASSWORD, Client, running_site, sign_in_as
from storage.records import history, people

READERS_READ = ("/studies", "/reviews", "/jobs", "/api/jobs")
READERS_OWN = ("/api/studies", "/api/reviews", "/api/account")
READERS_CALLS = {
    *("GET /", "GET /upload", "GET /docs", "GET /account", "GET /api/openapi.json"),
    *("GET /api/status", "POST /api/uploads", "POST /api/jobs/9999/measure"),
    *("GET /upload/jobs", "POST /api/jobs/9999/fetch"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("people"), workers={"count": 0}) as site:
        yield site


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(people, "_HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST))


def command(site, *arguments, typed=None):
    return CliRunner().invoke(app, [*arguments, "-c", str(site.node.config_path)], input=typed)


def attempt(site, login, password=PASSWORD):
    with Client(site.address) as client:
        return client.post("/api/session", json={"login": login, "password": password})


def token_of(site, client):
    return Client(
        site.address, client.post("/api/account/tokens", json={"label": "x"}).json()["token"]
    )


def test_every_route_refuses_a_stranger_and_a_reader_unless_it_is_theirs(site):
    routes = [route for route in iter_route_contexts(create_app(site.node).routes) if route.methods]
    calls = {(x, re.sub("{.*?}", "9999", route.path)) for route in routes for x in route.methods}
    calls |= {("GET", "/added/later"), ("POST", "/api/added"), ("DELETE", "/api/jobs/9999")}
    reader, stranger = sign_in_as(site, "walker"), Client(site.address)
    administrator = sign_in_as(site, "chief", role="administrator")
    by_token, refused = token_of(site, reader), set()
    for method, path in sorted(call for call in calls if call[1] not in guard.OPEN):
        assert stranger.request(method, path).status_code in (401, 303), path
        assert administrator.request(method, path).status_code not in (401, 403), path
        is_theirs = (
            f"{method} {path}" in READERS_CALLS
            or path.startswith(READERS_OWN)
            or (method == "GET" and path.startswith(READERS_READ))
        )
        if is_theirs:
            assert reader.request(method, path).status_code not in (401, 403), path
        else:
            assert {x.request(method, path).status_code for x in (reader, by_token)} == {403}, path
            refused.add(path)
    assert refused >= {"/peers", "/people", "/audit", "/api/jobs/9999/resend", "/api/tokens/9999"}


def test_the_audit_trail_names_the_person_and_the_token(site):
    reader = sign_in_as(site)
    assert token_of(site, reader).post("/api/uploads", data=b"a file").ok
    number = reader.get("/api/account/tokens").json()[0]["id"]
    rows = history.search_audit(site.node.store, "Jane Doe (jdoe").rows
    assert [(row.action, row.actor) for row in rows] == [
        ("uploaded", f"Jane Doe (jdoe, token {number}, 127.0.0.1)"),
        ("token made", "Jane Doe (jdoe, 127.0.0.1)"),
        ("sign-in", "Jane Doe (jdoe, 127.0.0.1)"),
    ]


def test_a_role_holds_at_once_and_a_closed_account_keeps_nothing(site):
    person = sign_in_as(site, "leaver")
    both = person, token_of(site, person)

    def statuses():
        return [client.get("/api/audit").status_code for client in both]

    for role, status in (("administrator", 200), ("reader", 403)):
        assert command(site, "people", "change", "leaver", "--role", role).exit_code == 0
        assert statuses() == [status, status]
    assert command(site, "people", "close", "leaver").exit_code == 0
    assert statuses() == [401, 401] and attempt(site, "leaver").status_code == 403
    assert "closed" in command(site, "tokens", "add", "leaver", "x").output
    assert command(site, "people", "password", "leaver", typed=PASSWORD).exit_code == 0
    assert statuses() == [401, 401] and attempt(site, "leaver").ok


def test_a_new_password_needs_the_old_and_ends_the_other_sessions(site):
    here, there = (sign_in_as(site, "mover", role="administrator") for _ in range(2))
    new = {"password": "the circumflex, once"}
    assert here.post("/api/account/password", json=new | {"current": "no"}).status_code == 403
    assert here.post("/api/people/Mover/password", json=new).status_code == 409
    assert here.post("/api/account/password", json=new | {"current": PASSWORD}).ok
    assert [x.get("/api/status").status_code for x in (here, there)] == [200, 401]
    assert not attempt(site, "mover").ok and attempt(site, "mover", new["password"]).ok


def test_a_token_is_revoked_by_its_owner_or_an_administrator_and_makes_no_other(site):
    owner, other = sign_in_as(site, "owner"), sign_in_as(site, "other")
    made = [token_of(site, owner), token_of(site, owner)]
    made.append(
        Client(site.address, command(site, "tokens", "add", "owner", "cron").stdout.strip())
    )
    listed = json.loads(command(site, "tokens", "list", "--json").stdout)
    first, second, third = (token["id"] for token in listed if token["login"] == "owner")
    assert made[0].post("/api/account/tokens", json={"label": "x"}).status_code == 403
    assert other.delete(f"/api/account/tokens/{first}").status_code == 409
    assert all(client.get("/api/jobs").ok for client in made)
    assert owner.delete(f"/api/account/tokens/{first}").ok
    assert site.api.delete(f"/api/tokens/{second}").ok
    assert command(site, "tokens", "revoke", str(third)).exit_code == 0
    assert {client.get("/api/jobs").status_code for client in made} == {401}


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_the_command_takes_a_password_as_a_file_holds_it(site, ending):
    login = f"Piped{len(ending)}"
    assert command(site, "people", "add", login, "P Q", typed=PASSWORD + ending).exit_code == 0
    assert attempt(site, f" {login.upper()}").ok
    assert re.search(f"{login.lower()} +P Q +reader", command(site, "people", "list").stdout)


@pytest.mark.parametrize("exists", [True, False])
def test_guesses_are_limited_alike_whether_or_not_the_login_exists(site, monkeypatch, exists):
    login = f"guessed-{exists}".lower()
    if exists:
        sign_in_as(site, login)
    with capture_logs() as logs, ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda n: attempt(site, login, f"guess {n}"), range(8)))
    assert sorted(reply.status_code for reply in replies) == [403] * 5 + [429] * 3
    assert (login in str(logs)) == exists and "guess " not in str(logs)
    right = attempt(site, login.upper())
    assert right.status_code == 429 and 0 < int(right.headers["Retry-After"]) <= 300
    assert site.api.get("/api/status").ok and sign_in_as(site, "bystander")
    later = time.monotonic() + guessing.WINDOW_S
    monkeypatch.setattr(guessing, "time", type("Clock", (), {"monotonic": lambda: later}))
    assert attempt(site, login).ok == exists


def test_guesses_are_limited_over_many_addresses_and_over_many_logins(site):
    sign_in_as(site, "target")
    passwords = guessing.Passwords(site.node.store)
    for number in range(20):
        assert passwords.check("target", PASSWORD, "their own")
        assert not passwords.check("target", "wrong", f"address {number // 5}")
    for number in range(100):
        assert not passwords.check(f"login{number}", "wrong", "one address")
    for login, address in (("target", "their own"), ("fresh", "one address")):
        with pytest.raises(guessing.HTTPException, match="429"):
            passwords.check(login, PASSWORD, address)
