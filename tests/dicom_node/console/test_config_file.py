import re
import tomllib
from pathlib import Path

import pytest

from harness.console import running_site
from harness.pacs import HOST, calling

EXAMPLE = Path(__file__).parents[3] / "config" / "angionode.toml"
VIEWER = {"ae_title": "VIEWER", "host": HOST}


def comments(text):
    return re.findall(r"^#.*", text, re.M)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    (folder / "angionode.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANGIONODE_DATA_DIR", str(folder / "data"))
        for key in (
            "LISTEN__PORT",
            "CONSOLE__PORT",
            "WORKERS__COUNT",
            "HOUSEKEEPING__ECHO_MINUTES",
        ):
            patch.setenv(f"ANGIONODE_{key}", "0")
        with running_site(path=folder / "angionode.toml") as site:
            yield site


@pytest.fixture
def site(running):
    running.node.config_path.write_text(EXAMPLE.read_text())
    running.node.reload("test")
    return running


def accepts(site, **titles):
    with calling(site.node.receiver.port, **titles) as association:
        return association.is_established


def test_changes_apply_at_once_and_keep_every_comment(site):
    path = site.node.config_path
    path.chmod(0o640)
    assert not accepts(site, calling_ae="VIEWER")
    assert site.api.post("/api/peers", json=VIEWER).status_code == 201
    assert accepts(site, calling_ae="VIEWER")
    assert site.api.put("/api/titles", json={"ae_title": "QCA", "aliases": ["STUDY"]}).ok
    assert accepts(site, called_ae="STUDY") and not accepts(site)
    changed = {"ae_title": "PACS", "host": HOST, "tls": True, "send_results": False}
    assert site.api.put("/api/peers?name=PACS", json=changed).ok
    assert "from this host\ntls = true\n" in path.read_text()
    assert "send_results = false           # and gets the results" in path.read_text()
    assert site.api.delete("/api/peers?name=PACS").ok
    assert comments(path.read_text()) == comments(EXAMPLE.read_text())
    assert tomllib.loads(path.read_text())["peers"] == [VIEWER]
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_peer_keeps_its_name_and_other_keys_under_a_new_ae_title(site):
    assert site.api.put("/api/peers?name=PACS", json=VIEWER).ok
    peer = site.node.config.peer("PACS")
    assert (peer.ae_title, peer.port, peer.send_results) == ("VIEWER", 4242, True)


@pytest.mark.parametrize(
    "text",
    [
        None,
        "\ufeff# mine\r\n[[peers]]\r\nae_title = 'A'\r\nhost = 'localhost'",
        "peers = [{ae_title = 'A', host = 'localhost'}]\nlisten.max_associations = 4\n",
        "[[peers]]\nae_title = 'A'\nhost = 'localhost'\n[tls]\n[[peers]]\nae_title = 'B'\n"
        "host = 'localhost'\n",
    ],
    ids=["no file", "from Windows", "inline", "scattered"],
)
def test_any_way_of_writing_the_file_can_be_edited(site, text):
    path = site.node.config_path
    path.unlink()
    if text:
        path.write_bytes(text.encode())
    site.node.reload("test")
    before = site.node.config.peers
    name = 'a"\\ # [[peers]] ü'
    assert site.api.post("/api/peers", json=VIEWER | {"name": name}).ok
    assert site.api.put("/api/peers", params={"name": name}, json=VIEWER | {"may_call": False}).ok
    assert site.api.put("/api/titles", json={"ae_title": "QCA"}).ok
    assert not site.node.config.peer(name).may_call
    assert site.node.config.listen.ae_title == "QCA"
    assert site.api.delete("/api/peers", params={"name": name}).ok
    assert site.node.config.peers == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ae_title": "PACS"}, "two are called"),
        ({"ae_title": "X" * 17}, "1 to 16"),
        ({"send_results": True}, "`port`"),
        ({"name": "a\nb"}, "name"),
        ({"objects": []}, "objects"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(site, change, cause):
    reply = site.api.post("/api/peers", json=VIEWER | change)
    assert reply.status_code in (409, 422) and cause in reply.json()["detail"]
    assert site.node.config_path.read_text() == EXAMPLE.read_text()


def test_the_file_is_put_back_when_the_node_cannot_take_it(site):
    edited = EXAMPLE.read_text().replace("version = 1", 'version = 1\nlog_format = "text"')
    site.node.config_path.write_text(edited)
    assert "restart" in site.api.post("/api/peers", json=VIEWER).json()["detail"]
    assert site.node.config_path.read_text() == edited


def test_credentials_never_leave_the_node(site):
    with site.node.config_path.open("a") as file:
        file.write(f'[[peers]]\nurl = "http://{HOST}/web"\ntoken = "hush"\n')
    site.node.reload("test")
    for path in ("/peers", "/api/peers"):
        text = site.api.get(path).text
        assert f"{HOST}/web" in text and "hush" not in text


def test_a_change_that_the_environment_would_undo_or_misdirect_is_refused(site, monkeypatch):
    with site.node.config_path.open("a") as file:
        for name in ("first", "second"):
            file.write(f'[[peers]]\nname = "{name}"\nurl = "http://{HOST}/{name}"\n')
    before = site.node.config_path.read_text()
    for key in ("PEERS__2__TOKEN", "PEERS__1__AE_TITLE", "LISTEN__AE_TITLE"):
        monkeypatch.setenv(f"ANGIONODE_{key}", "PACS")
    for reply in (
        site.api.delete("/api/peers?name=first"),
        site.api.put("/api/peers?name=PACS", json=VIEWER),
        site.api.put("/api/titles", json={"ae_title": "QCA"}),
    ):
        assert "environment variable" in reply.json()["detail"]
    assert site.node.config_path.read_text() == before


def test_saving_a_form_keeps_a_hand_edit_and_the_audit_trail_has_old_and_new(site):
    path = site.node.config_path
    shown = {"ae_title": "PACS", "host": HOST, "port": 4242, "send_results": True}
    by_hand = path.read_text().replace("port = 4242", "port = 104")
    path.write_text(by_hand)
    assert site.api.put("/api/peers?name=PACS", json=shown | {"host": "localhost", "was": shown}).ok
    assert path.read_text().replace('"localhost"', f'"{HOST}"') == by_hand
    (entry, *_) = site.api.get("/api/audit?q=peer changed").json()["rows"]
    assert entry["detail"] == f'PACS: host from "{HOST}" to "localhost"'

    saved = path.read_text()
    reply = site.api.put("/api/peers?name=PACS", json=shown | {"port": 105, "was": shown})
    assert reply.status_code == 409 and "port has meanwhile been changed to 104" in reply.text
    assert path.read_text() == saved


def test_saving_titles_keeps_a_colleagues_change(site):
    shown = {"ae_title": "ANGIONODE", "aliases": []}
    for change in ({"aliases": ["STUDY"]}, {"ae_title": "QCA"}):
        assert site.api.put("/api/titles", json=shown | change | {"was": shown}).ok
    assert (site.node.config.listen.ae_title, site.node.config.listen.aliases) == (
        "QCA",
        ("STUDY",),
    )
