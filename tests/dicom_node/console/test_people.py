import pytest

from harness.console import running_site, sign_in_as


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("people"), workers={"count": 0}) as site:
        yield site


def test_the_audit_trail_names_the_person(site):
    reader = sign_in_as(site)
    assert reader.post("/api/uploads", data=b"a file").ok
    assert reader.get("/audit").status_code == 403
    rows = site.api.get("/api/audit?q=jdoe").json()["rows"]
    named = [row["action"] for row in rows if row["actor"] == "Jane Doe (jdoe, 127.0.0.1)"]
    assert len(named) == 2 and "sign-in" in named
