import re
from dataclasses import fields
from pathlib import Path

import pytest

from dicom_node.config import Config, ConfigError, config_path, load_config, parse_config, settings
from dicom_node.config.values import Table
from engine.options import EngineOptions

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "config" / "angionode.toml"
PEER = '[[peers]]\nae_title = "PACS"\nhost = "127.0.0.1"\n'


def parse(text):
    return parse_config(text, Path("/etc/node/angionode.toml"))


def test_with_no_file_the_node_keeps_to_loopback(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    config = load_config(config_path())
    assert (config.listen.host, config.console.host, config.peers) == ("127.0.0.1", "127.0.0.1", ())
    with pytest.raises(ConfigError, match="no such file"):
        config_path(tmp_path / "mistyped.toml")


def test_the_example_is_valid_and_so_is_all_that_it_comments_out():
    assert list(load_config(EXAMPLE).destinations()) == ["PACS"]
    everything = parse(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", EXAMPLE.read_text()))
    assert (len(everything.peers), len(everything.rules)) == (2, 2)
    assert (everything.workers, everything.delivery) == (Config().workers, Config().delivery)


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text()
    tables = [v for v in vars(settings).values() if isinstance(v, type) and issubclass(v, Table)]
    for key in {key for table in tables for key in table.model_fields}:
        assert re.search(rf"`\[*{key}\]*`", page), key


def test_the_analysis_table_holds_the_engine_s_options():
    assert set(settings.AnalysisSettings.model_fields) == {
        field.name for field in fields(EngineOptions)
    }


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "saved.toml").write_text(EXAMPLE.read_text(), "utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "saved.toml") == load_config(EXAMPLE)
    (tmp_path / "saved.toml").write_text(EXAMPLE.read_text(), "utf-16")
    with pytest.raises(ConfigError, match="save the file as UTF-8"):
        load_config(tmp_path / "saved.toml")


def test_relative_paths_start_at_the_file():
    assert parse('data_dir = "data"').data_dir == Path("/etc/node/data")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[listen]\nprot = 1", "listen.prot: unknown key; did you mean port?"),
        ("[listen]\nzzz = 1", "the keys here are ae_title, "),
        (
            PEER + "sendresults = true",
            "peers[1].sendresults: unknown key; did you mean send_results",
        ),
        ("[listen]\nport = 70000", "listen.port: should be less than or equal to 65535"),
        ("[listen]\nport = true", "listen.port: give a number"),
        ('[listen]\nae_title = "MORE THAN 16 CHARACTERS"', "listen.ae_title: use 1 to 16"),
        ('[listen]\nhost = "0.0.0.0"', "listen.host: beyond loopback, list who may call"),
        ('[listen]\nhost = "pacs:104"', "listen.host: give a host name or an IP address"),
        ("[listen]\ntls = true", "listen.tls: give `certificate` and `key`"),
        ('[console]\nhost = "0.0.0.0"', "console: it shows patient data"),
        (PEER + "send_results = true", "peers[1]: give the `port`"),
        (PEER + PEER, "two are called 'PACS'"),
        (PEER.replace("[[peers]]", "[peers]"), "start each entry with [[peers]]"),
        ('[[peers]]\nurl = "https://me:secret@pacs.example"', "in `username` and `password`"),
        ('[[rules]]\nname = "a"\nsend_to = "PAC"', "rules[1].send_to: 'PAC' is no peer"),
        ('[[rules]]\nname = "a"\nmatch = { Station = "x" }', "not a DICOM keyword"),
        ('[[rules]]\nname = "a"\ncalling_ae = []', "rules[1].calling_ae: "),
        ('[[rules]]\naction = "skip"', "rules[1].name: missing"),
        ('data_dir = ""', "data_dir: give a path"),
        ('data_dir = "$HOME/x"', "data_dir: variables are not expanded"),
        ('data_dir = "~nobodyxx/x"', "data_dir: that home folder is not known"),
        ('[listen]\ndata_dir = "x"', "move it above the first table"),
        ('[[rules]]\nname = "a"\nmatch = { Rows = 1 }', "match.Rows: give text in quotes"),
        (PEER + 'addresses = "127.0.0.5/24"', "a network by its first address"),
        ('[console]\nallowed_hosts = "https://a.example"', "give a host name"),
        ('database_url = "postgresql://"\nhousekeeping.backup_dir = "b"', "back up with pg_dump"),
        ("version = 2", "this release reads version 1"),
        ("[listen\n", "not valid TOML"),
        ("version =\u00a01", "non-breaking spaces"),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, message):
    with pytest.raises(ConfigError) as raised:
        parse(text)
    assert message in str(raised.value)
    assert "secret" not in str(raised.value)


def test_the_environment_overrides_the_file(monkeypatch):
    monkeypatch.setenv("ANGIONODE_LISTEN__PORT", "104")
    monkeypatch.setenv("ANGIONODE_LISTEN__ALIASES", '["A", "B"]')
    monkeypatch.setenv("ANGIONODE_PEERS__1__HOST", "pacs.example")
    monkeypatch.setenv("ANGIONODE_DATA_DIR", "/data")
    monkeypatch.setenv("ANGIONODE_SERVICE_HOST", "set by an orchestrator")
    config = parse("[listen]\nport = 1\n" + PEER)
    assert (config.listen.port, config.listen.aliases) == (104, ("A", "B"))
    assert (config.peers[0].host, config.data_dir) == ("pacs.example", Path("/data"))
    monkeypatch.setenv("ANGIONODE_PEERS__2__HOST", "pacs.example")
    with pytest.raises(ConfigError, match="ANGIONODE_PEERS__2__HOST"):
        parse(PEER)


@pytest.mark.parametrize(
    ("typed", "meant"), [("LISTEN_PORT", "LISTEN__PORT"), ("DATADIR", "DATA_DIR")]
)
def test_a_variable_with_the_wrong_underscores_is_not_ignored(monkeypatch, typed, meant):
    monkeypatch.setenv(f"ANGIONODE_{typed}", "104")
    with pytest.raises(ConfigError, match=f"did you mean ANGIONODE_{meant}"):
        parse("")
