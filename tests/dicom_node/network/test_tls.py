import socket
from contextlib import ExitStack

import pytest

from dicom_node.config import ConfigError
from harness.node import CALLER, all_jobs, running_node, settled, write_config
from harness.pacs import storescp, storescu, tiny_run
from harness.programs import run


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("node", "pacs", "stranger"):
        run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
            *("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"),
        )
    return folder


def dcmtk_as(keys, name):
    return ("+tls", keys / f"{name}.key", keys / f"{name}.pem", "+cf", keys / "node.pem")


def node_files(keys, trusted="pacs"):
    files = {"certificate": "node.pem", "key": "node.key", "trusted": f"{trusted}.pem"}
    return {setting: keys / name for setting, name in files.items()}


def test_mutual_tls_works_both_ways_against_dcmtk(keys, tmp_path):
    source, received = tmp_path / "run.dcm", tmp_path / "received"
    tiny_run(source)
    listen = {"tls": True, "require_client_certificate": True}
    with ExitStack() as stack:
        port = stack.enter_context(storescp(received, *dcmtk_as(keys, "pacs")))
        pacs = CALLER | {"port": port, "send_results": True, "tls": True}
        node = stack.enter_context(
            running_node(tmp_path, peers=[pacs], listen=listen, tls=node_files(keys))
        )
        # A caller that never shakes hands must not hold up the others.
        stack.enter_context(socket.create_connection(("127.0.0.1", node.receiver.port)))
        for refused in ((), ("+tla", "+cf", keys / "node.pem"), dcmtk_as(keys, "stranger")):
            storescu(node.receiver.port, *refused, source, check=False)
        assert all_jobs(node.store) == []
        storescu(node.receiver.port, *dcmtk_as(keys, "pacs"), source)
        settled(node.store)
        assert len(list(received.iterdir())) == 7

        for peer, trusted, problem in (
            (pacs, "stranger", "certificate verify failed"),
            (pacs | {"host": "localhost"}, "pacs", "Hostname mismatch"),
            (pacs | {"tls": False}, "pacs", "agree on TLS"),
        ):
            write_config(tmp_path, peers=[peer], listen=listen, tls=node_files(keys, trusted))
            node.reload("test")
            assert problem in node.operations("test").echo("PACS").problem


def test_a_key_that_does_not_fit_is_named(keys, tmp_path):
    files = node_files(keys) | {"key": keys / "pacs.key"}
    with (
        pytest.raises(ConfigError, match=r"tls\.certificate, tls\.key"),
        running_node(tmp_path, listen={"tls": True}, tls=files),
    ):
        pass
